"""ccache in front of hipcc-py, the prefix's scripts and the launcher. It must never change what a build gives."""

import os

import pytest

from tests.builds.projects import assert_runs, make_prefix, write_sources
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, HIPCC_PY, RDC, TINY
from tests.support.toolchains import CLANG_15, CLANG_24, ROCM_7, on_toolchains

FINGERPRINT = {"CCACHE_COMPILERCHECK": "%compiler% --hipcc-fingerprint"}
DEPEND = {"CCACHE_DEPEND": "1"}
# Debian 12 has ccache 4.7, and the current ROCm's root a far newer one.
old_and_new = on_toolchains(CLANG_15, ROCM_7)


@pytest.fixture(autouse=True)
def source(box):
    box.write("k.hip", "KERNEL(k) {}")
    box.variables["CCACHE_SLOPPINESS"] = "include_file_mtime,include_file_ctime"  # the sources are new


def outcome(box, arguments, variables=None, front=f"ccache {HIPCC_PY}"):
    """What ccache made of a compile: "direct" or "preprocessed" for a hit, or "miss"."""
    box.run("ccache --zero-stats")
    box.run(f"{front} {TINY} {arguments}", variables)
    counts = dict(line.split() for line in box.run("ccache --print-stats").stdout.splitlines())
    hits = [kind for kind in ("direct", "preprocessed") if counts[f"{kind}_cache_hit"] == "1"]
    assert len(hits) + int(counts["cache_miss"]) == 1
    return hits[0] if hits else "miss"


def test_program_from_hits(box):
    write_sources(box)
    for expected in ("miss", "preprocessed"):
        for name in ("helper", "library", "main"):
            (box / f"{name}.o").unlink(missing_ok=True)
            assert outcome(box, f"{RDC} -c {name}.cpp") == expected
    box.run(f"ccache {HIPCC_PY} main.o library.o helper.o -o prog")
    assert_runs(box, "prog")


@old_and_new
@pytest.mark.parametrize(
    ("settings", "hit"),
    [({}, "preprocessed"), (FINGERPRINT, "direct"), (DEPEND, "miss"), (DEPEND | FINGERPRINT, "direct")],
    ids=["default", "fingerprint", "depend", "both"],
)
def test_variables_count(box, settings, hit):
    for target, flags, expected in [
        ("gfx90a", "", "miss"),
        ("gfx906", "", "miss"),
        ("gfx90a", "-O1", "miss"),
        ("gfx90a", "", hit),
    ]:
        variables = settings | {"HCC_AMDGPU_TARGET": target, "HIPCC_COMPILE_FLAGS_APPEND": flags}
        assert outcome(box, "-MD -c k.hip", variables) == expected
        assert box.kernels("k.o") == {target: ["k"]}
        assert ("no-direct-mode.h" in (box / "k.d").read_text()) == (settings == DEPEND)


@old_and_new
def test_sloppy_time_macros_do_not_bring_direct_mode_back(box):
    box.variables["CCACHE_SLOPPINESS"] += ",time_macros"
    for target in ("gfx90a", "gfx906"):
        box.run(f"ccache {HIPCC_PY} {TINY} -c k.hip", {"HCC_AMDGPU_TARGET": target})
        assert box.kernels("k.o") == {target: ["k"]}


@on_toolchains(ROCM_7)
@pytest.mark.parametrize("script", ["hipcc", "hippy++"])
def test_another_clang_counts_behind_a_prefix_and_a_script(box, script):
    box.write("wrapper", f'#!/bin/sh\n{make_prefix(box)}/bin/{script} "$@"\nexit $?')
    (box / "wrapper").chmod(0o755)
    for toolchain, expected in [(ROCM_7, "miss"), (CLANG_24, "miss"), (ROCM_7, "preprocessed")]:
        assert outcome(box, f"{GFX90A} -c k.hip", toolchain.build_variables, "ccache ./wrapper") == expected
        assert f"clang version {toolchain.major}".encode() in (box / "k.o").read_bytes()


@old_and_new
@pytest.mark.parametrize("script", ["amdclang++", "hippy++"])
def test_fingerprint_gives_a_prefixs_clangs_direct_hits(box, script):
    front = f"ccache {make_prefix(box)}/bin/{script}"
    assert [outcome(box, f"{GFX90A} -c k.hip", FINGERPRINT, front) for _ in range(2)] == ["miss", "direct"]


@pytest.mark.parametrize("settings", [{}, FINGERPRINT], ids=["default", "fingerprint"])
def test_launched_compiler_counts_in_calls_that_are_handed_over(box, settings):
    box.write("plain.cpp", "int f() { return 1; }")
    (box / "bin").mkdir()
    variables = settings | {"PATH": f"{box / 'bin'}:/usr/bin"}
    for compiler, mark in [("/usr/bin/g++", b"GCC: "), (CLANG_15.clang_folder / "clang++", b"clang version")]:
        (box / "bin/cxx").unlink(missing_ok=True)
        os.symlink(compiler, box / "bin/cxx")
        box.run(f"ccache {HIPCC_PY} launch cxx -c plain.cpp", variables)
        assert mark in (box / "plain.o").read_bytes()


@old_and_new
@pytest.mark.parametrize("front", ["ccache {ours}", "ccache {ours} launch {clang}", "{ours} launch ccache {clang}"])
def test_refusal_of_a_guess_is_not_hidden(box, front):
    clang = box.toolchain.clang_folder / "clang++"
    command = f"{front.format(ours=HIPCC_PY, clang=clang)} -nogpulib {TINY} -c k.hip"
    box.run(f"ccache {clang} -nogpulib {TINY} -c k.hip")
    (guess,) = box.kernels("k.o")
    box.run(command, {"HCC_AMDGPU_TARGET": guess})
    assert_mentions(box.run(command, check=False).stderr, "has device code")


@old_and_new
@pytest.mark.parametrize("settings", [{}, FINGERPRINT], ids=["default", "fingerprint"])
def test_self_check_runs_every_time(box, settings):
    outcome(box, f"{GFX90A} -c k.hip", settings)
    for flag, variables in [("", {"HIPCC_PY_SELF_CHECK": "1"}), ("--hipcc-self-check", {})] * 2:
        assert outcome(box, f"{GFX90A} {flag} -c k.hip", settings | variables) == "miss"


@pytest.mark.parametrize("mode", [{}, DEPEND], ids=["direct", "depend"])
def test_header_that_only_the_device_reads_counts(box, mode):
    box.write("k.hip", '#ifdef __HIP_DEVICE_COMPILE__\n#include "device.h"\n#endif\nKERNEL(k) {}')
    for name, expected in [("old", "miss"), ("old", "direct"), ("newer", "miss")]:
        box.write("device.h", f"KERNEL({name}) {{}}")
        assert outcome(box, f"{GFX90A} -MD -c k.hip", mode | FINGERPRINT) == expected
        assert box.kernels("k.o") == {"gfx90a": ["k", name]}


def test_users_own_preprocessed_text_is_left_alone(box):
    box.write("plain.c", "text")
    assert box.run(f"ccache {HIPCC_PY} -E -P plain.c").stdout.split() == ["text"]
