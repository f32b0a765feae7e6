"""Judges a repaired file before it is kept: by `check`, against the original, and by another ELF reader."""

from hipcc_py.bundler.base.errors import FormatError, printable
from hipcc_py.bundler.check.check import check_binary
from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.elf import archive
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.host.wrappers import bundle_index

from .identity import RELINK
from .options import Progress, RepairError
from .planning import FilePart, RepairPlan, part_name

_MAX_LISTED = 20
_LARGEST_FOR_LIEF = 64 << 20  # it takes some four times a file's size in memory
_BEYOND_MENDING = ("empty", "lost", "no-metadata", "no-descriptor", "undefined")
_UNRELATED = ("lost", "no-descriptor", "undefined")


def verify(plan: RepairPlan, result: memoryview, progress: Progress, path: str | None = None) -> None:
    """Raise `RepairError` unless `result` loads. `path` is where it is stored, if it is not the original."""
    spans = [(0, len(result))]
    if archive.is_archive(result):
        spans = [(member.offset, member.size) for member in archive.read_archive(result, plan.path)]
    errors: list[Finding] = []
    plan.faults.clear()
    for part, (offset, size) in zip(plan.parts, spans, strict=True):
        progress("Verifying", offset, len(result))
        binary = Binary(result[offset : offset + size], part_name(plan.path, part))
        found = [each for each in check_binary(binary, rocm=plan.options.rocm) if each.severity == "error"]
        # What could not be read before the repair is no reason to refuse it.
        unread = [each for each in found if each.kind in ("unknown-processor", "unread-names")]
        plan.warnings.extend(
            cause for cause in dict.fromkeys(each.cause for each in unread) if cause not in plan.warnings
        )
        found = [each for each in found if each not in unread]
        older = _older_faults(plan, part, found)
        plan.faults.extend(older)
        errors += (each for each in found if each not in older)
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
    if same and original.image and len(result.data) <= _LARGEST_FOR_LIEF:
        from .second_reader import lief_agrees

        same = lief_agrees(result, path, original.image.needed)
    if not same:
        cause = "the rewritten file does not read back as it should, so it was not kept"
        raise FormatError(f"{printable(original.name)}: {cause}; please report this, and link the file again instead")


def _sharing(binary: Binary) -> list[int]:
    """For each wrapper, the address of the first that leads to the same bundle."""
    first: dict[object, int] = {}
    return [first.setdefault((w.bundle_offset, bundle_index(binary.data, w)), w.address) for w in binary.wrappers]


def _older_faults(plan: RepairPlan, part: FilePart, found: list[Finding]) -> list[Finding]:
    """Those that the file had before it was pruned, and that leave its other kernels working."""
    if not (found and plan.options.keep) or plan.options.replacements:
        return []
    original = Binary(plan.data[part.offset : part.offset + part.size], part_name(plan.path, part))
    known = {each.symbol or each.cause for each in check_binary(original)}
    return [each for each in found if each.kind in _UNRELATED and (each.symbol or each.cause) in known]
