"""Defines what the linker needs from whoever calls it: a toolchain, a way to run jobs, and a cache."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from hipcc_py.bundler.gpu.targets import TargetId

from .jobs import Job, Outcome


class LldLine(NamedTuple):
    argv: Sequence[str]  # without inputs and output
    mode_module: bytes = b""  # one more input, for an lld that takes xnack and sramecc from module flags alone
    tool: str = ""  # a digest of lld, if there is a cache


class Cache(Protocol):
    """Stored work. It may forget anything at any time, but never returns other bytes than it was given."""

    def get(self, kind: str, key: str) -> bytes | None: ...

    def put(self, kind: str, key: str, data: bytes | memoryview) -> bool: ...


class Executor(Protocol):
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

    def decline(self, reason: str) -> None:
        """Note why a shortcut was not taken."""


class Driver(Protocol):
    """The toolchain and the scheduler, as far as a link needs them."""

    @property
    def executor(self) -> Executor: ...

    def scratch_path(self, name: str) -> str:
        """A new path that ends in `name`, in a folder that is removed afterwards."""

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Run independent jobs in parallel, and show nothing."""

    def show(self, outcomes: Sequence[Outcome]) -> None:
        """Pass on what programs said; what several of them repeat, once."""

    def warn(self, message: str) -> None: ...

    def host_compiler(self) -> list[str]:
        """Clang, with the options that choose the host's machine."""

    def lld_lines(self, targets: Sequence[TargetId]) -> dict[TargetId, LldLine]:
        """How clang would link each target's bitcode."""

    def spirv_jobs(self, inputs: Sequence[str], output: str) -> list[Job]:
        """The jobs, to be run in order, by which clang would link bitcode into SPIR-V."""
