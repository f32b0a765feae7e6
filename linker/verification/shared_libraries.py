"""Checks a link's output against the shared libraries on its line.

The runtime knows a kernel by the address of a host symbol of the kernel's name. If two files export that symbol, the
loader binds both to one, and the kernel that was registered first runs for both.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from hipcc_py.bundler.base.binary import map_file, starts_with
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.code_object.fingerprints import fingerprints
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.files.place import payload_kind
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.offload import bundle

from . import link_findings
from .offenders import Offence
from .served_targets import serves_some, targets_of, with_targets


def libraries_with_device_code(paths: Iterable[str]) -> Iterator[Binary]:
    for path in paths:
        with suppress(Error):  # what the host linker could read and we cannot is for `check` to explain
            library = Binary(map_file(path), path.removeprefix("./"))
            if library.image and _fat_binaries(library):
                yield library


def unserved(library: Binary, wanted: Sequence[TargetId]) -> Iterator[Offence]:
    """Compressed code is passed over: unpacking one of ROCm's libraries takes longer than most links."""
    data, present = _fat_binaries(library), set[TargetId]()
    if not starts_with(data, bundle.MAGIC):
        return
    with suppress(Error):
        for _, found in bundle.read_bundles(data):
            if serves_some(targets := targets_of(found), wanted):
                return
            present.update(targets)
        yield link_findings.UNSERVED_BY_LIBRARY, with_targets(printable(library.name), sorted(present))


def name_clashes(output: Binary, library: Binary) -> Iterator[Offence]:
    with suppress(Error):
        ours = _kernel_digests(output, _exported(output) & _exported(library))
        theirs = _kernel_digests(library, set(ours))
        for name in sorted(ours.keys() & theirs.keys()):
            if any(ours[name][each].isdisjoint(theirs[name][each]) for each in ours[name].keys() & theirs[name].keys()):
                yield link_findings.NAME_CLASH, f"{demangle(name)}, also in {printable(library.name)}"


def _fat_binaries(binary: Binary) -> memoryview:
    section = binary.host and binary.host.section(FAT_BINARY_SECTION)
    return binary.host.contents(section) if binary.host and section else binary.data[:0]


def _exported(binary: Binary) -> set[str]:
    symbols = binary.host.symbol_table(elf.SHT_DYNSYM) if binary.host else []
    return {each.name for each in symbols if each.defined and each.bind != elf.STB_LOCAL}


def _kernel_digests(binary: Binary, names: set[str]) -> dict[str, dict[str, set[bytes]]]:
    """By name, and then by processor."""
    found: dict[str, dict[str, set[bytes]]] = {}
    if not names:
        return found
    for place in binary.places():
        for entry in place.hip_entries():
            if entry.target is None or payload_kind(entry.payload) != "code-object":
                continue
            code = CodeObject(entry.payload)
            if not (kernels := {name for name in names & code.exported if f"{name}.kd" in code.exported}):
                continue
            for symbol, digest in fingerprints(code):
                if symbol.name in kernels:
                    found.setdefault(symbol.name, {}).setdefault(entry.target.processor, set()).add(digest)
    return found
