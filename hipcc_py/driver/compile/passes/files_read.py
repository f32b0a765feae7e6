"""Learns from clang which files a pass reads or asks for."""

import os
import re
from collections.abc import Callable, Collection

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.depfiles import read_depfile
from hipcc_py.cache.has_include import names_asked_for
from hipcc_py.linker.interface.jobs import Declined, Spawn

from .cc1 import Cc1
from .context import Context
from .include_graph import read_include_graph

_TIME = "__hipcc_py_time__"
_TIME_MACROS = [f"-D{name}={_TIME}" for name in ("__DATE__", "__TIME__", "__TIMESTAMP__")]
_JOINT = rb'(?:"\s*")*'  # between two string literals
_READS_A_FILE = rb"(?i)\.%b(?:%b|%b(?:\s|\\t)*\\?\")" % (
    _JOINT,
    _JOINT.join(bytes([char]) for char in b"incbin"),
    _JOINT.join(bytes([char]) for char in b"include"),
)


def listing(cc1: Cc1, scratch_path: Callable[[str], str]) -> Cc1:
    """The pass, which now also writes what `by_pass` needs."""
    if not cc1.has("-dependency-file"):
        return _with_full_depfile(cc1, scratch_path)
    return cc1 if cc1.has("-sys-header-deps") else cc1.plus("-dependency-dot", scratch_path("includes.dot"))


def by_pass(cc1: Cc1, context: Context, spawn: Spawn) -> set[str] | Declined:
    """At least the files that a pass has just found, each by at least one of its names."""
    paths = _listed(cc1)
    if cc1.has("-sys-header-deps"):
        return paths
    # A pass writes one depfile, and that of -MMD leaves the system's headers out. The include graph has those, but not
    # what -include or their __has_include found. So every file that those could find is added.
    paths |= read_include_graph(cc1.value("-dependency-dot")).files()
    paths |= _candidates(cc1.values("-include"), [".", *cc1.searched_folders])
    macros = "".join(f"#define {each.replace('=', ' ', 1)}\n" for each in cc1.values("-D"))
    if (names := names_asked_for([os.fsencode(macros), *map(context.digests.text_of, paths)])) is None:
        return by_preprocessor(cc1, context, spawn)
    return paths | _candidates(names, {*map(os.path.dirname, paths), *cc1.searched_folders})


def by_preprocessor(cc1: Cc1, context: Context, spawn: Spawn) -> set[str] | Declined:
    """The files that a pass would find now, if they are all that its result depends on."""
    preprocessor = _with_full_depfile(cc1.without("-dependency-dot"), context.scratch_path).preprocessor()
    outcome = spawn(timeless(preprocessor).plus("-P").job("preprocess"))
    if outcome.status:
        return Declined("the preprocessor fails")
    if tells_the_time(outcome.stdout):
        return Declined("the source uses __DATE__ or __TIME__")
    return (
        Declined("its assembly may read files") if re.search(_READS_A_FILE, outcome.stdout) else _listed(preprocessor)
    )


def are_among(found: set[str], listed: set[str], cc1: Cc1, context: Context) -> bool:
    """Whether the files that the preprocessor finds are among those that `by_pass` listed."""
    if found <= listed:
        return True
    if cc1.has("-sys-header-deps"):
        return False
    # The include graph has one name for a file. rocPRIM's `block/../config.hpp` is its `config.hpp`, and was so
    # before if `block` was there.
    files = {os.path.normpath(path): context.digests.of(path) for path in listed}
    folders = {*map(os.path.dirname, files), *(folder for path in listed for folder in _detours(path))}
    return all(
        files.get(os.path.normpath(path), "") == context.digests.of(path) and folders.issuperset(_detours(path))
        for path in found - listed
    )


def _detours(path: str) -> list[str]:
    """The folders that a path enters and leaves again."""
    return [os.path.normpath(path[: match.start()]) for match in re.finditer(r"(?<!/\.\.)/\.\.(?=/)", path)]


def timeless(preprocessor: Cc1) -> Cc1:
    """Its text shows `tells_the_time` each use of a time macro, whatever warnings are turned off."""
    return preprocessor.plus("-w", *_TIME_MACROS)


def tells_the_time(text: bytes) -> bool:
    return _TIME.encode() in text


def _with_full_depfile(cc1: Cc1, scratch_path: Callable[[str], str]) -> Cc1:
    bare = cc1.without("-dependency-file", "-MT", "-MP", "-sys-header-deps")
    return bare.plus("-dependency-file", scratch_path("all.d"), "-MT", "all", "-sys-header-deps")


def _listed(cc1: Cc1) -> set[str]:
    return set(read_depfile(bytes(map_file(cc1.value("-dependency-file")))).prerequisites)


def _candidates(names: Collection[str], folders: Collection[str]) -> set[str]:
    """Every file that a search could find."""
    places = (os.path.join(folder, name) for name in names for folder in folders)
    return {as_listed(path) for path in places if os.path.isfile(path)}


def as_listed(path: str) -> str:
    """As clang spells it in a depfile."""
    return re.sub(r"^(\./+)+", "", path)
