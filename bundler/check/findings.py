"""Lists the findings that a compile, a link, `check`, `repair` and `doctor` report, each with its severity and cure."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from hipcc_py.bundler.base.errors import Error, printable

Severity = Literal["error", "warning"]

_REBUILD = "Build the file again."
_RELINK = "Link it again with hipcc-py, or run `hipcc-py repair FILE --relink` with its objects and archives."


class FindingKind(NamedTuple):
    severity: Severity  # unless the GPUs or the runtime in question say otherwise
    cure: str
    is_doubt: bool = False  # the file may be sound: `check` cannot say OK, but a link goes on


KINDS = {
    "damaged": FindingKind("error", "Build, copy or download the file again."),
    "unreadable": FindingKind("error", "Check that the file is there, and that you may read it."),
    "long-table": FindingKind(
        "error", "Drop targets with `hipcc-py repair --keep`, or compress it with `hipcc-py repair --compress`."
    ),
    "empty": FindingKind("error", f"The link found no device code for this target. {_RELINK}"),
    "unlinked": FindingKind("error", _RELINK),
    "mislabelled": FindingKind("error", "Mend the labels with `hipcc-py repair`."),
    "no-metadata": FindingKind("error", _RELINK),
    "dropped-notes": FindingKind("error", "Merge the notes with `hipcc-py repair`."),
    "stripped": FindingKind(
        "error", f"{_REBUILD} Do not strip its code objects; stripping the host file does no harm."
    ),
    "no-descriptor": FindingKind("error", _REBUILD),
    "undefined": FindingKind(
        "error", "Link again with the object that defines it; a call across files needs -fgpu-rdc."
    ),
    "lost": FindingKind(
        "error",
        "Using one aborts the program. If an #if hides it or its launch from the device passes, move that inside the "
        f"kernel. If it is in an archive of -fgpu-rdc code: {_RELINK}",
    ),
    "hidden-variable": FindingKind(
        "warning", "It matters only if host code uses it; then make it a plain variable in a named namespace."
    ),
    "left-out": FindingKind(
        "warning", "Using one on that target aborts the program. Put the #if inside the kernel, not around it."
    ),
    "no-code-for-gpu": FindingKind("error", "Build it with --offload-arch for this GPU."),
    "mode-dependent": FindingKind("warning", "Name the GPU's modes, as rocminfo prints them, to be sure."),
    "differing-targets": FindingKind("warning", "Compile every source with the same --offload-arch."),
    "too-new": FindingKind("error", "Use a newer ROCm, or convert the file with `hipcc-py repair --rocm`."),
    "other-runtime": FindingKind("error", "Link it against the HIP runtime of that release, or install both runtimes."),
    "unknown-processor": FindingKind("error", "If the name is right, a newer hipcc-py may know it.", is_doubt=True),
    "changed": FindingKind("error", "Build, copy or download the file again.", is_doubt=True),
    "unread-names": FindingKind(
        "error",
        "Its code objects were checked, but not that they have every kernel that the host asks for.",
        is_doubt=True,
    ),
    "newer-format": FindingKind(
        "error", "Upgrade hipcc-py. This one cannot say whether the file loads.", is_doubt=True
    ),
    "not-checked": FindingKind(
        "error",
        "Install the package that holds the archives, and check the file where it is installed.",
        is_doubt=True,
    ),
    # Only `check --load` sees these.
    "refused": FindingKind("error", "Run `hipcc-py doctor FILE`, which knows most of the runtime's messages."),
    "crashed": FindingKind(
        "error", "Build it for this GPU itself, with the compiler of this ROCm, or use a newer ROCm."
    ),
    "not-loaded": FindingKind("error", "Run it where ROCm and a C compiler are installed.", is_doubt=True),
    # Only a build sees these.
    "guessed-target": FindingKind("error", "Name a target with --offload-arch or HCC_AMDGPU_TARGET."),
    "stale": FindingKind(
        "error", "Repeat that device link with the present objects, or leave its output out of this link."
    ),
    "registered-twice": FindingKind("error", "Give each variable one definition, with a size above zero."),
    "name-clash": FindingKind(
        "warning", "Rename one, or make it static. If both come from one source, it does no harm."
    ),
    "split-variable": FindingKind("warning", "If they must share it, link their device code in one step."),
}


def require_kinds(kinds: Iterable[str], option: str) -> None:
    for kind in kinds:
        if kind not in KINDS:
            raise Error(f"{option}{printable(kind)} is no kind of finding; those are: {', '.join(KINDS)}")


class Finding(NamedTuple):
    """One thing wrong with one file, however many of its bundles and targets share it."""

    file: str
    severity: Severity  # an error keeps the file from loading, or a kernel from launching
    kind: str  # a key of KINDS: a stable word for programs
    cause: str
    cure: str
    targets: tuple[str, ...] = ()
    bundles: tuple[int, ...] = ()  # numbered from 0, in file order
    symbol: str | None = None  # the mangled name of the kernel or variable, if it is about one

    @property
    def is_doubt(self) -> bool:
        return KINDS[self.kind].is_doubt

    @property
    def with_place(self) -> str:
        return f"{printable(self.file)}: {self.cause}" + (f" ({', '.join(self.targets)})" if self.targets else "")


def finding(
    kind: str, cause: str, severity: Severity | None = None, cure: str = "", symbol: str | None = None
) -> Finding:
    """A finding that has no place yet."""
    return Finding("", severity or KINDS[kind].severity, kind, cause, cure or KINDS[kind].cure, symbol=symbol)


class Findings:
    """Gathers the findings of one file, and merges those that differ only in where they were seen."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._seen: dict[Finding, tuple[dict[str, None], dict[int, None]]] = {}

    def add(self, found: Finding, bundle: int | None = None, *targets: object) -> None:
        all_targets, bundles = self._seen.setdefault(found._replace(file=self._file), ({}, {}))
        all_targets.update(dict.fromkeys(str(target) for target in targets if target))
        if bundle is not None:
            bundles[bundle] = None

    def all(self) -> list[Finding]:
        """Errors first, and otherwise in the order met."""
        merged = (each._replace(targets=tuple(t), bundles=tuple(b)) for each, (t, b) in self._seen.items())
        return sorted(merged, key=lambda each: each.severity)
