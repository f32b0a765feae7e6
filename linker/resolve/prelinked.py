"""Finds the inputs that have a fat binary already: from `--device-link`, `--emit-static-lib`, `-r` or by hand."""

from collections.abc import Sequence

from hipcc_py.linker.inputs.objects import InputFile, Unit
from hipcc_py.linker.inputs.unit_symbols import FAT_BINARY, FAT_BINARY_SYMBOL, LINKED
from hipcc_py.linker.interface.errors import LinkError, report


class Prelinked:
    def __init__(self, files: Sequence[InputFile]) -> None:
        self._files = files
        self._definers = {name: file for file in reversed(files) for name in file.hip_symbols.defined}
        # Our own objects list their units, so their `__hip_fatbin` does not stand for every unit that names it.
        ours = {file for name, file in self._definers.items() if name.startswith(LINKED)}
        self._by_hand = {
            name: file
            for file in files
            for name in file.hip_symbols.defined
            if file not in ours and FAT_BINARY_SYMBOL.fullmatch(name)
        }
        self._has_marks = bool(ours)
        self.missing = frozenset(name for file in files for name in file.hip_symbols.undefined) - set(self._definers)
        self.units = [unit for file in files for unit in file.units if not self._holder_of_unit(unit)]
        """Those that await a device link."""
        self.aliases = self._aliases()

    def holders(self) -> dict[InputFile, InputFile]:
        """For each file whose device code needs no link, the input with its fat binary."""
        found = {file: holder for file in self._files if (holder := self._holder_of_file(file))}
        self._refuse_to_share_names([file for file in self._files if file not in found])
        return found

    def _holder_of_unit(self, unit: Unit) -> InputFile | None:
        if self._has_marks and (holder := self._definers.get(LINKED + unit.id)):
            return holder
        return None if unit.file.table_entries else self._by_hand.get(unit.fat_binary_symbol)

    def _holder_of_file(self, file: InputFile) -> InputFile | None:
        if file.units:
            holders = [self._holder_of_unit(unit) for unit in file.units]
            return holders[0] if all(holders) else None
        holders = [self._definers.get(self.aliases.get(name, name)) for name in sorted(file.fat_binary_references)]
        return holders[0] if holders and all(holders) else None

    def _aliases(self) -> dict[str, str]:
        """Assembly written for clang 15 defines plain `__hip_fatbin`. Let it serve later clangs' host-only objects."""
        if FAT_BINARY not in self._by_hand or any(unit.has_device_code for unit in self.units):
            return {}
        return dict.fromkeys(sorted(filter(FAT_BINARY_SYMBOL.fullmatch, self.missing)), FAT_BINARY)

    def _refuse_to_share_names(self, waiting: Sequence[InputFile]) -> None:
        owner = next((file for file in self._files if FAT_BINARY in file.hip_symbols.strong), None)
        if owner and (offenders := [file.name for file in waiting if file.needs_shared_names]):
            summary = f"{owner.name} takes the one fat binary that objects of this clang can have, and leaves out:"
            cure = "Compile them with hipcc-py and without -flto, or device-link everything at once."
            raise LinkError(report(summary, offenders, cure))
