"""What the linker is asked to do, and what it needs from whoever asks."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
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


class Cache(Protocol):
    """Stored work. It may forget anything at any time, but never returns other bytes than it was given."""

    def get(self, kind: str, key: str) -> bytes | None: ...

    def put(self, kind: str, key: str, data: bytes | memoryview) -> bool: ...


class Workshop(Protocol):
    """Where the costly part of a link is done, remembered and timed."""

    @property
    def cache(self) -> Cache | None: ...

    @property
    def split(self) -> str:
        """How far to split a device link: "whole", "safe" or "fine"."""

    def path(self, name: str) -> str:
        """A place for a file that `generate`'s jobs read or write. They may run on other machines."""

    def generate(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Run long, independent jobs, and show nothing but progress."""

    def step(self, name: str) -> AbstractContextManager[None]: ...

    def count(self, things: str, reused: bool) -> None: ...

    def remark(self, text: str) -> None:
        """Add a line to the report on time."""


class Driver(Protocol):
    """The toolchain and the scheduler, as far as a link needs them."""

    @property
    def workshop(self) -> Workshop: ...

    def scratch_path(self, name: str) -> str:
        """A new path that ends in `name`, in a folder that is removed afterwards."""

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Run independent jobs in parallel, and show nothing."""

    def show(self, outcomes: Sequence[Outcome]) -> None:
        """Pass on what programs said; what several of them repeat, once."""

    def warn(self, message: str) -> None: ...

    def device_link_commands(self, processors: Sequence[str]) -> dict[str, list[str]]:
        """For each processor, the lld line that clang would use, without inputs and output."""
