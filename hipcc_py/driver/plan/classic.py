"""Reads the steps of clang's classic offload driver, which runs lld and the bundler itself."""

import os
from collections.abc import Sequence

from .steps import Kind, Step, Use, with_files

_PROCESSOR = "-plugin-opt=mcpu="


def read_classic_step(argv: Sequence[str]) -> Step | None:
    program = os.path.basename(argv[0])
    if "clang-offload-bundler" in program:
        words = with_files(argv, {"-input=": Use.INPUT, "-output=": Use.OUTPUT})
        return Step(Kind.OTHER if "-unbundle" in argv else Kind.BUNDLE, words)
    step = Step(Kind.OTHER, with_files(argv, {"-o": Use.OUTPUT}))
    if "lld" in program and (processors := step.values_after(f"{_PROCESSOR}gfx")):
        return step._replace(kind=Kind.DEVICE_LINK, target=f"gfx{processors[0]}")
    # Any program may stand for the linker, but each is told its emulation.
    return step._replace(kind=Kind.HOST_LINK) if step.outputs and step.has("-m") else None


def entry_ids(bundle: Step) -> list[str]:
    """Those of a bundler's inputs, in their order."""
    return bundle.values_after("-targets=")[0].split(",")
