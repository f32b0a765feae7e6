"""Lists the host symbols through which a unit finds its fat binary.

A unit's constructor hands the runtime a wrapper that points to `__hip_fatbin_<cuid>`, unless
`__hip_gpubin_handle_<cuid>` shows that another unit has done so. Before clang 19 neither name has the cuid, so a
program has room for one device link only. `with_own_symbols` gives such an object names of its own, in a way that
leaves clang's link working: both have a fallback in the object, which our link overrides.
"""

import re
from _blake2 import blake2b

from hipcc_py.bundler.base.binary import Chunks
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.symbol_editing import with_symbols
from hipcc_py.bundler.host.offload_entries import OLD_SECTION, table_entries
from hipcc_py.bundler.host.relocatable import Relocatable

FAT_BINARY, HANDLE, WRAPPER = "__hip_fatbin", "__hip_gpubin_handle", "__hip_fatbin_wrapper"
FAT_BINARY_SYMBOL = re.compile(r"__hip_fatbin(_[0-9a-f]*)?")
LINKED = "__hip_linked_"  # and a unit's ID: our device link defines one for each unit that it holds
CODE_MARK = "__hip_code_"  # and `ORIGIN_CONTENT`: a separate device link defines one for each module that it holds
MANAGED_POINTER = "__hip_managed_pointer."  # and a static variable's device name


def content_id(data: bytes | memoryview) -> str:
    """An ID for what has no cuid. Stored objects have it in their symbols, so it must never change."""
    return blake2b(data, digest_size=8).hexdigest()


def with_own_symbols(contents: Relocatable) -> Chunks | None:
    """A freshly compiled object with the symbols that older clangs leave out, or None if it lacks none."""
    if contents.elf is None or contents.bare_bundle or not contents.unlinked_code:
        return None
    if contents.elf.section(OLD_SECTION):
        return _with_managed_pointers(contents, contents.elf)
    return _with_wrapper_and_handle(contents, contents.elf) if FAT_BINARY in contents.host_symbols.undefined else None


def _with_wrapper_and_handle(contents: Relocatable, file: elf.Elf) -> Chunks | None:
    numbers = {symbol.name: number for number, symbol in enumerate(file.symbols)}
    if WRAPPER not in numbers or HANDLE not in numbers or file.symbols[numbers[WRAPPER]].value:
        return None
    unit = content_id(min(contents.unlinked_code, key=lambda entry: entry.target or ()).payload)
    old = file.symbols[numbers[WRAPPER]]
    wrapper = old._replace(name=f"{WRAPPER}_{unit}", bind=elf.STB_WEAK, visibility=elf.STV_HIDDEN)
    # Common, because GNU ld then takes the archive member that defines it, and misses nothing if there is none.
    handle = elf.Symbol(f"{HANDLE}_{unit}", elf.STB_GLOBAL, elf.STT_OBJECT, elf.STV_HIDDEN, elf.SHN_COMMON, 8, 8)
    taken_over = {number: wrapper.name for number, symbol in enumerate(file.symbols) if symbol.shndx == old.shndx}
    return with_symbols(file, [wrapper, handle], {**taken_over, numbers[HANDLE]: handle.name})


def _with_managed_pointers(contents: Relocatable, file: elf.Elf) -> Chunks | None:
    """Clang 19's record of a managed variable lacks the pointer to fill in, and a static one's is a local symbol."""
    local = {symbol.name: symbol for symbol in file.symbols if symbol.bind == elf.STB_LOCAL}
    added = [
        local[host_name]._replace(name=MANAGED_POINTER + name, bind=elf.STB_WEAK, visibility=elf.STV_HIDDEN)
        for name, _ in table_entries(contents)
        if (host_name := name.partition(".")[0]) in local and f"{host_name}.managed" in local
    ]
    return with_symbols(file, added, {}) if added else None
