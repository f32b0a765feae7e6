"""Finds where `-save-temps` keeps files, and keeps there the objects that a linking call compiles."""

import os
from collections.abc import Sequence

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.output import write_atomically
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE
from hipcc_py.driver.options.command_line import CommandLine
from hipcc_py.driver.plan.passes import triple_of
from hipcc_py.driver.plan.steps import Kind, Step

SAVE_TEMPS = ("-save-temps", "--save-temps", "-save-temps=", "--save-temps=")
DEVICE = f"hip-{GPU_TRIPLE}"


def temps_folder(line: CommandLine) -> str | None:
    argument = line.last(*SAVE_TEMPS)
    if argument is None:
        return None
    return os.path.dirname(line.value("-o") or "") if argument.value == "obj" else ""


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def save_object(path: str, steps: Sequence[Step], folder: str) -> None:
    """The object that `steps` compiled for a link in the same call."""
    hosts = [step for step in steps if step.kind is Kind.HOST_PASS]
    is_hip = hosts and any(step.kind is Kind.DEVICE_PASS for step in steps)
    name = f"{stem(path)}-host-{triple_of(hosts[-1])}.o" if is_hip else f"{stem(path)}.o"
    write_atomically(os.path.join(folder, name), [map_file(path)])
