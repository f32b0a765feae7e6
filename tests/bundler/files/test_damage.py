"""Damaged input ends in a finding or an `Error`."""

import random
import zipfile
from contextlib import suppress

import pytest

from hipcc_py import bundler
from tests.support.reports import patched, two_units
from tests.support.sandbox import RDC

NAMES = ["prog", "first.o", "rdc.o", "both.a", "gfx90a.co", "p.whl"]


def every_kind(box):
    two_units(box)
    box.compile(RDC, rdc="KERNEL(k) {}")
    box.run("ar rcs both.a first.o rdc.o")
    with zipfile.ZipFile(box / "p.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(box / "prog", "p/prog")


@pytest.mark.parametrize("name", NAMES)
def test_random_damage_raises_only_our_errors(box, prebuilt, name):
    prebuilt(every_kind)
    data, dice = (box / name).read_bytes(), random.Random(name)
    meaningful = [offset for offset, byte in enumerate(data) if byte]
    outcomes = set()
    for round_number in range(120):
        damaged, path = data, box / f"damaged{round_number}"
        for offset in dice.sample(meaningful, 4):
            damaged = patched(damaged, offset, dice.choice([b"\0", b"\xff" * 8, dice.randbytes(1)]))
        path.write_bytes(damaged)
        with suppress(bundler.Error):
            outcomes.add(bundler.check_path(path, ["gfx90a"], "6.3").ok)
            bundler.summarize(path)
            if name not in ("rdc.o", "both.a") or round_number % 12 == 0:  # for bitcode, each call starts a child
                bundler.compare(box / name, path)
    assert False in outcomes
