"""Reads from the machine code of a linked file what its constructors register.

Clang gives each translation unit a constructor that is a straight run of calls with constant arguments:
`__hipRegisterFatBinary(wrapper)`, then one call per kernel and variable. We follow the few instructions that such code
is made of and stop at any other. So no name is made up, and we know when one may have been missed.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.image import DT_INIT_ARRAY, DT_INIT_ARRAYSZ, WORD, Image

from . import x86_64
from .aarch64 import Aarch64Walk
from .registrations import Registered, Registration
from .walk import Walk

if TYPE_CHECKING:
    from hipcc_py.bundler.windows.coff import Program

_PREFIX = "__hipRegister"
_WALKS: dict[int, type[Walk]] = {elf.EM_X86_64: x86_64.SystemVWalk, elf.EM_AARCH64: Aarch64Walk}


def read_constructors(image: "Image | Program", wrappers: Collection[int]) -> dict[int, Registered]:
    """What is registered for the wrapper at each of these addresses. One whose constructor is not found is left out."""
    kind: type[Walk] | None = None
    starts: Iterable[int] = ()
    if isinstance(image, Image):
        kind, starts = _WALKS.get(image.elf.header.machine), _init_array(image)
    elif image.is_x86_64:
        # Nothing marks the list of a Windows file's constructors.
        code = [(each.address, image.at(each.address, each.size)) for each in image.sections if each.is_code]
        kind, starts = x86_64.WindowsWalk, x86_64.loads_of_rcx(code, wrappers)
    if kind is None or not wrappers:
        return {}
    found: dict[int, Registered] = {}
    imports, visited = image.imports(_PREFIX), set[int]()
    for start in starts:
        walk = kind(image, imports, visited)
        is_whole = walk.follow(start)
        if walk.wrapper in wrappers:
            earlier = found.get(walk.wrapper, Registered([], True))
            found[walk.wrapper] = Registered(earlier.names + walk.registrations, earlier.is_whole and is_whole)
    return found


def registered_by_constructors(image: Image, wrappers: Collection[int]) -> Iterator[tuple[int, Registration]]:
    """Each registration, with the address of the wrapper that it is made for."""
    for wrapper, registered in read_constructors(image, wrappers).items():
        yield from ((wrapper, each) for each in registered.names)


def _init_array(image: Image) -> Iterator[int]:
    """The constructors' addresses, which even a stripped file has."""
    start, size = image.tags.get(DT_INIT_ARRAY, 0), image.tags.get(DT_INIT_ARRAYSZ, 0)
    slots = range(start, start + len(image.at(start, size)) // WORD.size * WORD.size, WORD.size)
    for pointer in image.pointers(slots).values():
        yield pointer.address or 0
