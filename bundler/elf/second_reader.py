"""lief, for the two jobs that want a reader other than ours. It is slow to import, and holds a whole file in memory."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import lief

MAX_SIZE = 64 << 20  # it takes some four times a file's size


def parse_with_lief(path: str) -> "lief.ELF.Binary | None":
    """The file's headers and dynamic section; None if lief cannot read it."""
    import lief

    lief.logging.disable()
    config = lief.ELF.ParserConfig()
    config.parse_relocations = config.parse_dyn_symbols = config.parse_symtab_symbols = False
    config.parse_symbol_versions = config.parse_overlay = False
    with open(path, "rb") as file:  # lief takes only names that are valid UTF-8
        return lief.ELF.parse(path if path.isascii() else f"/proc/self/fd/{file.fileno()}", config)
