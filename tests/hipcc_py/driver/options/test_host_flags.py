"""Flags for the host reach the host alone, and its link gets the runtimes that clang would give it."""

import os
import re
import shlex

import pytest

from tests.support import fat_binary
from tests.support.sandbox import GFX90A, RDC, TINY
from tests.support.toolchains import (
    CLANG_19,
    CLANG_24,
    ROCM_7,
    on_every_toolchain,
    on_toolchains,
)

SOURCE = """
    __device__ __attribute__((noinline)) int pick(int *p) { int a[64] = {}; a[*p] = 1; return a[p[1]]; }
    KERNEL(k) { *out = pick(out); }
    int main() { LAUNCH(k); }
"""
HOST_FLAGS = [
    "-fcf-protection -fstack-protector-all -fzero-call-used-regs=used-gpr -mfunction-return=thunk-extern"
    " -mstack-protector-guard=global -mfpmath=sse -fpatchable-function-entry=2 -fsplit-machine-functions"
    " --coverage -fprofile-filter-files=k -fprofile-instr-generate -fcoverage-mapping -finstrument-functions"
    " -fsanitize=undefined -pg -mfentry",
    "-fcf-protection=branch -fprofile-arcs -ftest-coverage -fprofile-generate -finstrument-function-entry-bare"
    " -fsanitize-coverage=trace-pc-guard -Wno-option-ignored -fsplit-stack"
    " -fmemory-profile -fbasic-block-sections=all",
]
RUNTIME_FLAGS = [
    "--coverage",
    "-fprofile-instr-generate -fcoverage-mapping",
    "-fprofile-generate",
    "-fsanitize=address",
    "-fsanitize=undefined -shared-libsan",
    "-fsanitize=thread",
    "-fxray-instrument",
    "-pg",
]
DRIVER_FLAGS = ["-fopenmp", "-rtlib=compiler-rt -stdlib=libc++", "-static-libgcc -static-libstdc++"]


def for_host(flags):
    return " ".join(f"-Xarch_host {flag}" for flag in flags.split())


def clang(box):
    return f"{box.toolchain.clang_folder}/clang++ --rocm-device-lib-path={box.toolchain.device_libraries}"


def commands(result):
    return [shlex.split(line) for line in result.stderr.splitlines() if line.startswith(' "')]


@on_every_toolchain
@pytest.mark.parametrize("flags", HOST_FLAGS, ids=["first", "second"])
def test_device_code_is_as_without_them_and_the_host_gets_them_all(box, flags):
    if box.toolchain.major >= 22 and flags == HOST_FLAGS[1]:
        flags += " -fxray-instrument -fxray-instruction-threshold=1"
    box.write("k.hip", SOURCE)
    box.hipcc(f"{TINY} {GFX90A} -c k.hip -o plain.o")
    assert not box.hipcc(f"{TINY} {GFX90A} {flags} -Werror -c k.hip").stderr
    box.hipcc(f"{TINY} {GFX90A} {flags} -Werror --genco k.hip -o k.co")
    box.hipcc(f"{TINY} {RDC} {flags} -Werror --genco k.hip -o rdc.co")
    plain = fat_binary.instructions(box / "plain.o")
    assert fat_binary.instructions(box / "k.o") == fat_binary.instructions(box / "k.co") == plain
    assert box.kernels("rdc.co") == {"gfx90a": ["k"]}

    def host_pass(options):
        words = commands(box.run(f"{clang(box)} -O3 {TINY} {GFX90A} --cuda-host-only {options} -c k.hip -###"))[-1]
        return {word for word in words if not word.startswith("-cuid")}

    ours = next(each for each in commands(box.hipcc(f"{TINY} {GFX90A} {flags} -c k.hip -###")) if is_host_pass(each))
    assert host_pass(flags) - host_pass("") <= set(ours)


def is_host_pass(words):
    return "-cc1" in words and "-fcuda-is-device" not in words and "-emit-obj" in words


@on_every_toolchain
@pytest.mark.parametrize("mode", [GFX90A, RDC], ids=["whole", "rdc"])
def test_covered_program_runs_and_writes_its_counts(box, mode):
    box.write("k.hip", SOURCE)
    box.hipcc(f"{TINY} {mode} --coverage -fprofile-instr-generate -fcoverage-mapping k.hip -o prog")
    assert box.launch("prog").kernels == ["k"]
    assert {".gcno", ".gcda", ".profraw"} <= {os.path.splitext(name)[1] for name in box.files()}


@on_toolchains(ROCM_7, CLANG_24)
def test_device_keeps_what_it_can_use(box):
    box.write("k.hip", SOURCE)

    def device_pass(flags):
        steps = commands(box.hipcc(f"{TINY} {GFX90A}:xnack+ {flags} -c k.hip -###"))
        return " ".join(next(each for each in steps if "-fcuda-is-device" in each))

    assert re.findall(r"-fsanitize=\S+", device_pass("-fsanitize=undefined,address")) == ["-fsanitize=address"]
    assert "-finstrument-functions" in device_pass("-Xarch_device -finstrument-functions")


@on_toolchains(CLANG_19, ROCM_7)
def test_two_sanitizers_link_without_a_word(box):
    box.write("k.hip", SOURCE)
    box.hipcc(f"{TINY} {GFX90A} -fsanitize=address,undefined -c k.hip")
    assert not box.hipcc("-fsanitize=address,undefined k.o -o prog").stderr
    symbols = box.run("nm --defined-only prog").stdout
    assert "__asan_init" in symbols and "__ubsan_handle_add_overflow" in symbols


def runtimes(link):
    """The words of a link that name the libraries, start files and symbols of the toolchain."""
    names = [os.path.basename(word) for word in link if not word.startswith("-L")]
    wanted = r"-l.*|-u.*|__llvm.*|lib.*|.*crt.*|.*whole-archive|-B(static|dynamic)|--export-dynamic.*"
    return [name for name in names if re.fullmatch(wanted, name) and "amdhip64" not in name]


@on_toolchains(ROCM_7, CLANG_24)
def test_host_link_has_what_clangs_has(box):
    box.compile(GFX90A, k=SOURCE)

    def ours(arguments):
        return runtimes(commands(box.hipcc(f"{TINY} {GFX90A} {arguments} -###"))[-1])

    def clangs(arguments):
        return runtimes(commands(box.run(f"{clang(box)} {TINY} {GFX90A} --hip-link {arguments} -###"))[-1])

    for flags in (*DRIVER_FLAGS, *RUNTIME_FLAGS):
        # From a source, clang itself refuses some of these for the device.
        assert ours(f"{flags} k.o") == ours(f"{flags} k.hip") == clangs(f"{flags} k.o"), flags
    for flags in map(for_host, RUNTIME_FLAGS):
        assert ours(f"{flags} k.o") == ours(f"{flags} k.hip") == clangs(f"{flags} k.hip"), flags


@on_toolchains(CLANG_19, ROCM_7, CLANG_24)
@pytest.mark.parametrize("flags", ["", "--offload-new-driver"], ids=["default", "new-driver"])
def test_our_objects_keep_the_marks_of_control_flow_protection(box, flags):
    main = "__device__ int one(); KERNEL(k) { *out = one(); } int main() { LAUNCH(k); }"
    box.compile(f"{RDC} {flags} -fPIC -fcf-protection", main=main, member="__device__ int one() { return 1; }")
    box.run("ar rcs libk.a member.o")
    box.hipcc("--device-link main.o libk.a -o linked.o")
    box.hipcc("-shared -nostdlib main.o libk.a -o libk.so")  # not every system's start files have the marks
    for name in ("linked.o", "libk.so"):
        assert "IBT, SHSTK" in box.run(f"readelf -n {name}").stdout, name
