"""Reads a repaired file again with lief, which shares no code with our reader. It takes 0.6 s to import."""

from collections.abc import Sequence

import lief

from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION


def lief_agrees(result: Binary, path: str, libraries: Sequence[str]) -> bool:
    """Whether it finds these libraries, and the bundles where the loader will look."""
    lief.logging.disable()
    config = lief.ELF.ParserConfig()
    config.parse_relocations = config.parse_dyn_symbols = config.parse_symtab_symbols = False
    config.parse_symbol_versions = config.parse_overlay = False
    with open(path, "rb") as file:  # lief takes only names that are valid UTF-8
        parsed = lief.ELF.parse(f"/proc/self/fd/{file.fileno()}", config)
    if parsed is None or not parsed.has_section(FAT_BINARY_SECTION):
        return False
    return list(parsed.libraries) == libraries and all(
        bytes(parsed.get_content_from_virtual_address(each.pointer.address, 4))
        == result.data[each.bundle_offset : each.bundle_offset + 4]
        for each in result.wrappers
        if each.pointer.address and each.bundle_offset
    )
