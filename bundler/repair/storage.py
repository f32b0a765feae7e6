"""Decides whether a bundle is to be compressed, and in which format, given the runtime that must read it."""

from hipcc_py.bundler.check.requirements import COMPRESSION_SINCE, NEVER
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.releases import Release, format_release
from hipcc_py.bundler.offload.compression import Format

from .options import RepairError, RepairOptions, release_name

_PORTABLE = Format(2, "zstd")  # the only one that every runtime with compression reads
_LAST_MINOR = 99


class Storage:
    def __init__(self, binary: Binary, options: RepairOptions) -> None:
        self._wish = options.compress
        self._oldest: Release = (0, 0)
        self._newest: Release = (NEVER[0] - 1, 0)
        self._reader = "an older runtime"
        if release := options.rocm or options.runtime:
            self._oldest = self._newest = release
            self._reader = release_name(release) + ("" if options.rocm else ", the runtime that it loads,")
        elif binary.runtime:
            name, major = binary.runtime
            self._oldest, self._newest = (major, 0), (major, _LAST_MINOR)
            self._reader = f"{name}, the runtime that it needs,"

    @property
    def warning(self) -> str | None:
        """What to say of compression for a runtime that may or may not read it."""
        since = COMPRESSION_SINCE[_PORTABLE.version]
        return f"compressed bundles need {release_name(since)} or later" if self._oldest < since else None

    def choose(self, current: Format | None, is_final: bool) -> Format | None:
        if self._wish is False or (self._wish is None and current is None):
            return None
        if current and (not is_final or self._reads(current)):
            return current
        if not is_final or self._reads(_PORTABLE):
            return _PORTABLE
        if self._wish:
            since = COMPRESSION_SINCE[_PORTABLE.version]
            cure = f"If it will run on {release_name(since)} or later, say so with --rocm {format_release(since)}."
            raise RepairError(f"{self._reader} cannot read compressed bundles. {cure}")
        return None

    def _reads(self, form: Format) -> bool:
        return COMPRESSION_SINCE.get(form.version, NEVER) <= self._newest
