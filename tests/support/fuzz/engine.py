"""One target under libFuzzer: `NAME FAULTS CORPUS [FLAG...]`. Each distinct fault is saved, and the run goes on."""

import os
import pkgutil
import random
import sys
import traceback
from importlib import import_module
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["hipcc_py"], enable_loader_override=False):
    from hipcc_py import bundler

    for module in pkgutil.walk_packages(bundler.__path__, "hipcc_py.bundler."):
        import_module(module.name)
    from tests.support.fuzz.targets import TARGETS, overwritten

name, faults, *flags = sys.argv[1:]
target, work = TARGETS[name], Path(faults).with_name("work")
os.chdir(work)


def run(data: bytes) -> None:
    try:
        target.run(data)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((each for each in reversed(frames) if "/hipcc_py/" in each.filename), frames[-1])
        saved = Path(faults, f"{type(error).__name__}-{Path(frame.filename).stem}-{frame.lineno}")
        if not saved.exists():
            saved.write_bytes(data)
            traceback.print_exc()


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """libFuzzer likes to insert and erase, after which no offset in a binary file leads anywhere."""
    dice = random.Random(seed)
    if target.is_binary and dice.random() < 0.8:
        return overwritten(data, dice)[:max_size]
    return atheris.Mutate(data, max_size)


atheris.Setup([sys.argv[0], *flags], run, custom_mutator=mutate)
atheris.Fuzz()
