"""Defines what the linker is asked to do."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hipcc_py.bundler.gpu.releases import Release, runtime_release
from hipcc_py.bundler.gpu.targets import TargetId


class Policy(NamedTuple):
    """How a fat binary is written and judged, in a compile as in a link."""

    runtime: Release | None = None  # of the libamdhip64 that will load it
    compress: bool = False
    compression_level: int | None = None
    verify: str = "on"  # or "strict", which makes warnings errors, or "off"
    ignored: frozenset[str] = frozenset()  # kinds of finding

    def for_libraries(self, paths: Iterable[str]) -> "Policy":
        """The policy for the runtime that a link really found, if one is among these files."""
        return self._replace(runtime=runtime_release(paths) or self.runtime)


class LinkRequest(NamedTuple):
    host_command: Sequence[str]  # the host linker's line, as if there were no device code
    targets: Sequence[TargetId] = ()  # none: whatever the inputs have in common
    policy: Policy = Policy()
    lto_plugin: str | None = None  # lets GNU ld and gold read bitcode if the line has no plugin
    names: Sequence[tuple[str, str]] = ()  # what to call scratch objects in messages
