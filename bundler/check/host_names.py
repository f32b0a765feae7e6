"""Gathers the kernels and variables that a host file registers, from whichever form its host code has."""

from collections.abc import Collection
from typing import NamedTuple

from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.host import in_bitcode, offload_entries
from hipcc_py.bundler.host.constructors import read_constructors
from hipcc_py.bundler.host.lto_registrations import registered_in_bitcode
from hipcc_py.bundler.host.registrations import (
    REGISTRARS,
    Registered,
    Registration,
    registered_in_coff,
    registered_in_elf,
)
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.offload import offload_binary


class HostNames(NamedTuple):
    by_wrapper: dict[int, list[Registration]]  # by the wrapper's address
    for_any_bundle: list[Registration]  # those whose bundle the file does not tell
    unread_wrappers: set[int]  # those for which more may be registered
    is_whole: bool = True  # whether `for_any_bundle` is


def read_host_names(binary: Binary) -> HostNames:
    if linked := binary.image or binary.windows_program:
        addresses = {wrapper.address for wrapper in binary.wrappers if wrapper.is_valid}
        found = read_constructors(linked, addresses)
        unread = {address for address, each in found.items() if not each.is_whole} | _unfollowed(binary, found)
        table = _table_of(binary)
        if unread and (table or _has_empty_table(binary)):  # a loop over it has no names of its own
            unread = {each for each in unread if each in found and found[each].names}
        return HostNames({address: each.names for address, each in found.items()}, table, unread)
    names, is_whole = _in_object(binary)
    return HostNames({}, names, set(), is_whole)


def _unfollowed(binary: Binary, followed: Collection[int]) -> set[int]:
    """The wrappers whose constructor we did not find.

    A device link leaves a wrapper that has none: beside those of the units, or alone if they register nothing.
    """
    reached = {each.bundle_offset for each in binary.wrappers if each.address in followed}
    others = {
        each.address for each in binary.wrappers if each.address not in followed and each.bundle_offset not in reached
    }
    return others if others and _may_register(binary) else set()


def _may_register(binary: Binary) -> bool:
    if binary.image is None:
        return bool(
            binary.windows_program and any("amdhip64" in name.lower() for name in binary.windows_program.needed)
        )
    if binary.image.imports("__hipRegister") or not binary.image.dynamic:
        return True
    return any(each.name in REGISTRARS for each in binary.image.elf.symbols)  # the runtime is linked in


def _table_of(binary: Binary) -> list[Registration]:
    if binary.windows_program:
        return list(offload_entries.registered_by_windows_table(binary.windows_program))
    return list(offload_entries.registered_by_table(binary.image)) if binary.image else []


def _has_empty_table(binary: Binary) -> bool:
    """A linker drops its section. The loop over it is still there, and calls every registrar."""
    if binary.image is None or not binary.image.elf.sections:
        return False
    return REGISTRARS.keys() <= set(binary.image.imports("__hipRegister").values())


def _in_object(binary: Binary) -> Registered:
    if bitcode.is_bitcode(binary.data) and in_bitcode.has_fat_binary(binary.data):
        return registered_in_bitcode(binary.data)
    if binary.spans_of(FAT_BINARY_SECTION):
        if binary.host and not _awaits_device_link(binary.host):
            by_calls, table = registered_in_elf(binary.host), offload_entries.registered_by_object_table(binary.host)
            return Registered(by_calls.names + table, by_calls.is_whole or bool(table and not by_calls.names))
        if binary.windows_object:
            return registered_in_coff(binary.windows_object)
    return Registered([], True)


def _awaits_device_link(file: elf.Elf) -> bool:
    """After `ld -r`, some of the names may be those of -fgpu-rdc code that is still to be linked."""
    return bool(file.section(offload_binary.SECTION)) or any(
        each.name.startswith("__hip_fatbin") and not each.defined for each in file.symbols
    )
