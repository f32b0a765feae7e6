"""Damaged input ends in a finding or an `Error`, and a cut file is never called sound."""

import random
import zipfile
from contextlib import suppress

import pytest

from hipcc_py import bundler
from hipcc_py.bundler import containers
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
def test_cut_file_is_never_sound(box, prebuilt, name):
    prebuilt(every_kind)
    data = (box / name).read_bytes()
    between_members = [data.index(b"rdc.o/")] if name == "both.a" else []
    for size in (0, 5, 63, *range(100, len(data), len(data) // 40), len(data) - 2, *between_members):
        (box / f"cut{size}").write_bytes(data[:size])
        with suppress(bundler.FormatError):
            assert not bundler.check_path(box / f"cut{size}").ok, size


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
            bundler.compare(box / name, path)
    assert False in outcomes


def test_wheel_that_unpacks_past_the_limit_is_refused(box, monkeypatch):
    monkeypatch.setattr(containers, "MAX_UNPACKED_SIZE", 1 << 20)
    with zipfile.ZipFile(box / "bomb.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("lib.so", b"\x7fELF" + bytes(4 << 20))
    [finding] = bundler.check_path(box / "bomb.whl").findings
    assert (finding.kind, finding.cause.partition(";")[0]) == ("unreadable", "it unpacks to more than 1048576 bytes")


def test_thin_archive_that_holds_itself(box):
    (box / "self.a").write_bytes(b"!<thin>\n" + b"%-48s%-10d`\n" % (b"self.a/", 68))
    assert not bundler.check_path(box / "self.a").ok
