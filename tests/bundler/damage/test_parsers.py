"""A seeded sample of what `scripts/fuzz` does, cuts at any length, and inputs on which a pattern could backtrack."""

import random
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hipcc_py import bundler
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.image import Image
from hipcc_py.bundler.host.constructors import registered_by_constructors
from hipcc_py.bundler.host.wrappers import read_wrappers
from tests.support import hostile
from tests.support.fuzz.seeds import build_seeds
from tests.support.fuzz.targets import TARGETS, overwritten
from tests.support.seeded import seeded

SOUND = "plain.exe plain.o rdc.o lto.o new.o both.a plain.co rdc.bc plain.hipfb 1-zlib.ccob 2-zstd.ccob new.offload"
SOUND += " bsd.a plain.ii plain.whl new-lto.o plain-lto.o plain.dll plain.obj plain.lib"
EMPTY_ARCHIVE_SIZE = 8
LONG = 200_000


@pytest.fixture(autouse=True)
def seeds(box, prebuilt, monkeypatch):
    prebuilt(build_seeds)
    monkeypatch.chdir(box.folder)


@pytest.mark.parametrize("name", TARGETS)
def test_target_takes_a_seed_and_survives_damage(box, name):
    target, dice = TARGETS[name], random.Random(name)
    seeds = [path.read_bytes() for path in target.seeds_in(box.folder)]
    assert sum(map(target.run, seeds))
    for _ in range(60):
        target.run(overwritten(dice.choice(seeds), dice))


@pytest.mark.parametrize("name", SOUND.split())
def test_no_cut_of_a_sound_file_is_sound(box, name):
    assert bundler.check_path(name).ok
    whole = (box / name).read_bytes().rstrip(b"\n")  # a last line end, or an archive's padding, holds nothing

    @seeded
    @given(st.integers(0, len(whole) - 1), st.booleans())
    def cut(count, from_end):
        size = len(whole) - 1 - count if from_end else count
        (box / "cut").write_bytes(whole[:size])
        with suppress(bundler.FormatError):
            assert not bundler.check_path("cut").ok or (name.endswith((".a", ".lib")) and size == EMPTY_ARCHIVE_SIZE)

    cut()


@pytest.mark.parametrize(
    ("name", "head", "repeated"),
    [
        ("bundles", b"", b"// __CLANG_OFFLOAD_BUNDLE____START__ "),
        ("depfiles", b"a.o: ", b"\\\\"),
        ("preambles", b"#include", b" "),
        ("preambles", b"#define A", b" "),
        ("preambles", b"", b"#undef A\n"),
        ("preambles", b'#include "input"\n', b"/* "),
        ("diagnostics", b"", b"In module 'a: "),
        ("rocminfo", b"", b"Name "),
        ("target-ids", b"gfx", b"-gfx"),
    ],
)
def test_long_repetition_ends(name, head, repeated):
    """Each would seem to hang if a pattern went back over it from every start."""
    is_accepted = TARGETS[name].run(head + repeated * LONG + b"'") > 0
    assert is_accepted == (name in ("depfiles", "preambles", "diagnostics"))


def test_code_at_an_offset_beyond_any_file(box):
    data = hostile.with_code_segment_field((box / "plain.exe").read_bytes(), offset=(1 << 64) - 8)
    image = Image(elf.Elf(memoryview(data)))
    assert list(registered_by_constructors(image, {each.address for each in read_wrappers(image)})) == []
