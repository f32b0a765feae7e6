"""Lists the findings that a compile, a link, `check`, `repair` and `doctor` report, each with its cure."""

from typing import Literal, NamedTuple

from hipcc_py.bundler.base.errors import printable

Severity = Literal["error", "warning"]

_REBUILD = "Build the file again."
_RELINK = "Link it again with hipcc-py, or run `hipcc-py repair FILE --relink` with its objects and archives."

CURES = {
    "damaged": "Build, copy or download the file again.",
    "unreadable": "Check that the file is there, and that you may read it.",
    "long-table": "Drop targets with `hipcc-py repair --keep`, or compress it with `hipcc-py repair --compress`.",
    "empty": f"The link found no device code for this target. {_RELINK}",
    "unlinked": _RELINK,
    "mislabelled": "Mend the labels with `hipcc-py repair`.",
    "no-metadata": _RELINK,
    "dropped-notes": "Merge the notes with `hipcc-py repair`.",
    "stripped": f"{_REBUILD} Do not strip its code objects; stripping the host file does no harm.",
    "no-descriptor": _REBUILD,
    "undefined": "Link again with the object that defines it; a call across files needs -fgpu-rdc.",
    "lost": f"Using one aborts the program. {_RELINK}",
    "hidden-variable": "It matters only if host code uses it; then make it a plain variable in a named namespace.",
    "left-out": "Using one on that target aborts the program. Put the #if inside the kernel, not around it.",
    "no-code-for-gpu": "Build it with --offload-arch for this GPU.",
    "mode-dependent": "Name the GPU's modes, as rocminfo prints them, to be sure.",
    "differing-targets": "Compile every source with the same --offload-arch.",
    "too-new": "Use a newer ROCm, or convert the file with `hipcc-py repair --rocm`.",
    "unknown-processor": "If the name is right, a newer hipcc-py may know it.",
    "newer-format": "Upgrade hipcc-py. This one cannot say whether the file loads.",
    "not-checked": "Install the package that holds the archives, and check the file where it is installed.",
}


class Finding(NamedTuple):
    """One thing wrong with one file, however many of its bundles and targets share it."""

    file: str
    severity: Severity  # an error keeps the file from loading, or a kernel from launching
    kind: str  # a key of CURES: a stable word for programs
    cause: str
    cure: str
    targets: tuple[str, ...] = ()
    bundles: tuple[int, ...] = ()  # numbered from 0, in file order
    symbol: str | None = None  # the mangled name of the kernel or variable, if it is about one

    @property
    def with_place(self) -> str:
        return f"{printable(self.file)}: {self.cause}" + (f" ({', '.join(self.targets)})" if self.targets else "")


def finding(kind: str, cause: str, severity: Severity = "error", cure: str = "", symbol: str | None = None) -> Finding:
    """A finding that has no place yet."""
    return Finding("", severity, kind, cause, cure or CURES.get(kind, ""), symbol=symbol)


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
