"""Holds what the shortcuts of a compile share."""

from typing import NamedTuple

from hipcc_py.cache.digests import Digests
from hipcc_py.cache.store import Store
from hipcc_py.jobs.launcher import Launcher
from hipcc_py.jobs.runner import Runner
from hipcc_py.linker.interface.jobs import Declined, Outcome
from hipcc_py.toolchain.clang_traits import ClangTraits


class Settings(NamedTuple):
    """What decides a pass's output besides its command. They are plain values, so that another machine can be told."""

    hip_path: str
    clang_major: int
    precompile: str  # "toolchain", "auto", "off", or the header that the passes include last
    tools_for_parts: str  # their folder; "" if code may not be generated in parts
    links_bitcode: bool  # the device passes' bitcode is linked in this compile, and is no part of its output

    @property
    def is_vouched_for(self) -> bool:
        """Whether the user has asked for the project's own headers to be precompiled."""
        return self.precompile not in ("toolchain", "off")


class Context(NamedTuple):
    settings: Settings
    runner: Runner
    store: Store | None
    digests: Digests
    launcher: Launcher | None

    @property
    def traits(self) -> ClangTraits:
        return ClangTraits(self.settings.clang_major)

    def scratch_path(self, name: str) -> str:
        return self.runner.scratch.roomy_path(name)

    def tally(self, things: str, reused: bool) -> None:
        self.runner.timeline.count(things, reused)

    def noted(self, consequence: str, result: Outcome | Declined | None) -> Outcome | None:
        """A shortcut's outcome. None if it does not apply or has declined, and then the reason is noted."""
        if not isinstance(result, Declined):
            return result
        self.runner.timeline.decline(f"{consequence}: {result.reason}")
        return None
