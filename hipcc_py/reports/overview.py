"""Shows the one screen that `inspect` gives by default."""

import os
from collections.abc import Sequence

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.files.carriers import CARRIERS
from hipcc_py.bundler.report.summary import BundleSummary, FileSummary, TargetSummary, by_target, newest_need

from . import report
from .cells import Cell, Column, Styled
from .wording import byte_size, counted

_FILES_ON_A_SCREEN = 10
_KINDS = {"shared-library": "shared library", "code-object": "code object", "spirv": "SPIR-V", "unknown": "file"}


def print_heading(path: str, files: Sequence[FileSummary]) -> None:
    what = _KINDS.get(files[0].kind, files[0].kind) if _is_lone(path, files) else _container_kind(path)
    facts = [what] if os.path.isdir(path) else [what, byte_size(os.path.getsize(path))]
    if not any(file.bundles or file.errors for file in files):
        facts.append("no device code")
    elif not _is_lone(path, files):
        facts.append(f"device code in {counted(len(files), 'file')}")
    report.line(Styled(printable(path), "bold"), f": {', '.join(facts)}")


def print_overview(path: str, files: Sequence[FileSummary]) -> None:
    print_heading(path, files)
    bundles = [bundle for file in files for bundle in file.bundles]
    if not bundles:
        return
    targets = by_target(bundles)
    rows: list[list[Cell]] = [
        [Styled(label, "dim"), text] for label, text in _facts(files, bundles, targets).items() if text
    ]
    report.table([Column(""), Column("", wraps=True)], rows)
    if targets:
        report.line()
        _print_targets(targets, len(bundles) if _is_lone(path, files) else 0)
    if not _is_lone(path, files):
        report.line()
        _print_files(path, files)


def member_name(path: str, file: str) -> str:
    """A file's name within the folder, wheel or archive at `path`."""
    rest = file.removeprefix(path)
    return printable(rest[1:-1] if rest.startswith("(") else rest.lstrip("/") or file)


def _container_kind(path: str) -> str:
    if os.path.isdir(path):
        return "folder"
    return {".whl": "wheel", ".deb": "package", ".conda": "package"}.get(os.path.splitext(path)[1], "archive")


def _is_lone(path: str, files: Sequence[FileSummary]) -> bool:
    return [file.file for file in files] == [path]


def _facts(
    files: Sequence[FileSummary], bundles: Sequence[BundleSummary], targets: Sequence[TargetSummary]
) -> dict[str, str]:
    stored, whole = sum(file.device_size for file in files), sum(file.size for file in files)
    amount = f"{byte_size(stored)} in {counted(len(bundles), 'bundle')}"
    if 0 < stored < whole:
        amount += f", {stored / whole:.0%} of the {'file' if len(files) == 1 else 'files'}"
    if any(bundle.compression for bundle in bundles):
        amount += f"; {byte_size(sum(target.size for target in targets))} unpacked"
    contents = sorted({entry.format for bundle in bundles for entry in bundle.entries})
    forms = sorted({_form(bundle) for bundle in bundles if bundle.size or bundle.kpack_paths})
    release, reason = newest_need(targets)
    oldest = f"{release}, for {reason}" if release else ""
    if release == "none":
        oldest += "; see `hipcc-py check`"
    return {
        "Device code": amount,
        "Formats": "; ".join(", ".join(part) for part in (contents, forms) if part),
        "Kept in": ", ".join(dict.fromkeys(printable(path) for bundle in bundles for path in bundle.kpack_paths)),
        "Oldest ROCm": oldest,
    }


def _form(bundle: BundleSummary) -> str:
    if bundle.compression:
        return f"bundle compressed with {bundle.compression} (v{bundle.compression_version})"
    return CARRIERS[bundle.form].title


def _print_targets(targets: Sequence[TargetSummary], bundle_count: int) -> None:
    largest = max(target.size for target in targets) or 1
    length = max(4, min(24, report.width() - 36 - max(len(target.target) for target in targets)))
    is_noted = any(_note(target, bundle_count) for target in targets)
    rows: list[list[Cell]] = []
    for target in targets:
        name = printable(target.target)
        bar = report.bar(target.size / largest, length // 2 if is_noted else length)._replace(
            aside=f"  {_note(target, bundle_count)}".rstrip()
        )
        rows.append([name, target.oldest_rocm or "-", _count(target.kernel_count), byte_size(target.size), bar])
    if len(targets) > 1:
        total = [f"Total of {len(targets)}", "", _count(sum(each.kernel_count or 0 for each in targets))]
        rows.append([Styled(text, "bold") for text in (*total, byte_size(sum(t.size for t in targets)), "")])
    numbers = [Column(title, numeric=True) for title in ("ROCm", "Kernels", "Size")]
    report.table([Column("Target"), *numbers, Column("")], rows)


def _note(target: TargetSummary, bundle_count: int) -> str:
    if not target.known:
        return "no AMD GPU named" if target.target.startswith(("hip", "hcc", "openmp")) else "unknown processor"
    return f"in {target.bundle_count} of {bundle_count} bundles" if target.bundle_count < bundle_count else ""


def _print_files(path: str, files: Sequence[FileSummary]) -> None:
    largest_first = sorted(files, key=lambda file: -file.device_size)
    shown = largest_first[:_FILES_ON_A_SCREEN] if report.on_terminal() else largest_first
    rows = [
        [
            byte_size(file.device_size),
            file.oldest_rocm or "-",
            file.targets[0].target if len(file.targets) == 1 and file.targets[0].known else str(len(file.targets)),
            member_name(path, file.file),
        ]
        for file in shown
    ]
    if len(shown) < len(files):
        rows.append(["", "", "", f"and {len(files) - len(shown)} more, which a pipe or --json gets"])
    numbers = [Column(title, numeric=True) for title in ("Stored", "ROCm", "Targets")]
    report.table([*numbers, Column("File", wraps=True)], rows)


def _count(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"
