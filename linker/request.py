"""What the linker is asked to do, and what it needs from whoever asks."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from hipcc_py.bundler.processors import Release
from hipcc_py.bundler.targets import TargetId

from .jobs import Job, Outcome


class Policy(NamedTuple):
    """How a fat binary is written and judged, in a compile as in a link."""

    runtime: Release | None = None  # of the libamdhip64 that will load it
    compress: bool = False
    compression_level: int | None = None
    verify: str = "on"  # or "strict", which makes doubts errors, or "off"


class LinkRequest(NamedTuple):
    host_command: Sequence[str]  # the host linker's line, as if there were no device code
    targets: Sequence[TargetId] = ()  # none: whatever the inputs have in common
    policy: Policy = Policy()
    lto_plugin: str | None = None  # lets GNU ld and gold read bitcode if the line has no plugin
    names: Sequence[tuple[str, str]] = ()  # what to call scratch objects in messages


class Driver(Protocol):
    """The toolchain and the scheduler, as far as a link needs them."""

    def scratch_path(self, name: str) -> str:
        """A new path that ends in `name`, in a folder that is removed afterwards."""

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Run independent jobs in parallel, and show nothing."""

    def show(self, outcomes: Sequence[Outcome]) -> None:
        """Pass on what programs said; what several of them repeat, once."""

    def warn(self, message: str) -> None: ...

    def device_link_commands(self, processors: Sequence[str]) -> dict[str, list[str]]:
        """For each processor, the lld line that clang would use, without inputs and output."""
