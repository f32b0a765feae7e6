"""Judging a repaired file before it is kept: by `check`, against the original, and by another ELF reader."""

from hipcc_py.bundler.base.errors import FormatError, printable
from hipcc_py.bundler.check.check import check_binary
from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.elf import archive, second_reader
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION

from .identity import RELINK
from .options import Progress, RepairError
from .planning import RepairPlan, part_name

_MAX_LISTED = 20
_BEYOND_MENDING = ("empty", "lost", "no-metadata", "no-descriptor", "undefined")


def verify(plan: RepairPlan, result: memoryview, progress: Progress, path: str | None = None) -> None:
    """Raise `RepairError` unless `result` loads. `path` is where it is stored, if it is not the original."""
    spans = [(0, len(result))]
    if archive.is_archive(result):
        spans = [(member.offset, member.size) for member in archive.read_archive(result, plan.path)]
    errors: list[Finding] = []
    for part, (offset, size) in zip(plan.parts, spans, strict=True):
        progress("Verifying", offset, len(result))
        binary = Binary(result[offset : offset + size], part_name(plan.path, part))
        errors += (each for each in check_binary(binary, rocm=plan.options.rocm) if each.severity == "error")
        if path and part.member is None and part.edits and binary.image and not errors:
            _compare(Binary(plan.data, plan.path), binary, path)
    progress("Verifying", len(result), len(result))
    if errors:
        raise RepairError(_report(plan, errors))


def _report(plan: RepairPlan, errors: list[Finding]) -> str:
    lines = [f"{printable(plan.path)} cannot be repaired, as this would still be wrong:"]
    for each in errors[:_MAX_LISTED]:
        member = "" if each.file == plan.path else f"{printable(each.file)}: "
        lines.append(f"    {member}{each.cause}" + (f" ({', '.join(each.targets)})" if each.targets else ""))
    if len(errors) > _MAX_LISTED:
        lines.append(f"    and {len(errors) - _MAX_LISTED} more")
    lost = "Check that --relink has all its objects and archives." if plan.options.replacements else RELINK
    cures = (f"Only a link brings back lost code. {lost}" if e.kind in _BEYOND_MENDING else e.cure for e in errors)
    return "\n".join([*lines, *(f"  {cure}" for cure in dict.fromkeys(cures))])


def _compare(original: Binary, result: Binary, path: str) -> None:
    same = _sharing(original) == _sharing(result)
    if not same or (len(result.data) <= second_reader.MAX_SIZE and not _lief_agrees(original, result, path)):
        cause = "the rewritten file does not read back as it should, so it was not kept"
        raise FormatError(f"{printable(original.name)}: {cause}; please report this, and link the file again instead")


def _sharing(binary: Binary) -> list[int]:
    """For each wrapper, the address of the first that leads to the same bundle."""
    first: dict[int | None, int] = {}
    return [first.setdefault(each.bundle_offset, each.address) for each in binary.wrappers]


def _lief_agrees(original: Binary, result: Binary, path: str) -> bool:
    """Whether a reader that shares no code with ours finds the libraries and the bundles where the loader will look."""
    parsed = second_reader.parse_with_lief(path)
    if parsed is None or not original.image or not parsed.has_section(FAT_BINARY_SECTION):
        return False
    return list(parsed.libraries) == original.image.needed and all(
        bytes(parsed.get_content_from_virtual_address(each.pointer.address, 4))
        == result.data[each.bundle_offset : each.bundle_offset + 4]
        for each in result.wrappers
        if each.pointer.address and each.bundle_offset
    )
