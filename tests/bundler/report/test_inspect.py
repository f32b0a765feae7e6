"""What `inspect` shows, and the library behind it."""

import fcntl
import os
import pty
import re
import struct
import sys
import termios

import pytest

from hipcc_py import bundler
from hipcc_py.bundler.gpu.processors import PROCESSORS
from tests.support.reports import plain_clang, run, run_json, two_units
from tests.support.sandbox import GFX90A
from tests.support.toolchains import CLANG_22, REPOSITORY, on_every_toolchain, on_toolchains

HUNGRY = """
    #define SHARED static __attribute__((shared)) volatile
    #define BOUNDED __attribute__((amdgpu_flat_work_group_size(256, 256)))
    namespace app { template <class T> __global__ void light(T *out) { *out = 1; } }
    template __global__ void app::light(float *);
    KERNEL(vector) BOUNDED { asm volatile("" ::: "v99"); }
    KERNEL(scalar) BOUNDED { asm volatile("" ::: "s89"); }
    KERNEL(tile) BOUNDED { SHARED int tile[5000]; *out = tile[*out]; }
    KERNEL(spiller) __attribute__((amdgpu_num_vgpr(24))) {
      int kept[80];
      _Pragma("unroll") for (int i = 0; i < 80; i++) asm volatile("; %0" : "=v"(kept[i]));
      _Pragma("unroll") for (int i = 0; i < 80; i++) asm volatile("; %0" :: "v"(kept[i]));
    }
"""


def hungry(box):
    box.write("a.hip", HUNGRY)
    plain_clang(box, f"{GFX90A} -O2 -g -c a.hip")


def names(box, options):
    return [kernel["name"] for kernel in run_json(box, f"inspect a.o {options}")["files"][0]["kernels"]]


def test_overview(box, prebuilt):
    prebuilt(two_units)
    shown = run(box, "inspect prog", env={"PATH": "/nowhere"}).stdout
    sizes = {each.target: each.size for each in bundler.summarize(box / "prog")[0].targets}
    assert sizes["gfx90a"] > (box / "gfx90a.co").stat().st_size
    assert re.search(rf"gfx90a +4\.2 +2 +{sizes['gfx90a'] / 1000:.1f} kB +█+", shown)
    assert re.search(rf"Total of 2 +4 +{sum(sizes.values()) / 1000:.1f} kB", shown)
    assert "in 2 bundles" in shown and "Oldest ROCm  4.2, for processor gfx90a" in shown and "\x1b" not in shown
    assert "###" in run(box, "inspect prog", env={"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.parametrize("columns", [60, 120])
def test_tables_fit_a_terminal(box, prebuilt, columns):
    prebuilt(hungry)
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    for options in ("", "--kernels", "--kernel spiller"):
        box.hipcc(f"inspect a.o {options}", {"TERM": "xterm"}, stdin=terminal, stdout=terminal)
    os.close(terminal)
    shown = b""
    with pytest.raises(OSError):  # how a terminal says that it has no more
        while True:
            shown += os.read(screen, 1 << 16)
    os.close(screen)
    plain = re.sub(r"\x1b\[[\d;]*m", "", shown.decode())
    assert plain != shown.decode() and "app::light<float>  at a.hip:4" in plain
    assert max(map(len, plain.splitlines())) <= columns


@on_toolchains(CLANG_22)
def test_resources_and_occupancy_equal_the_compilers(box):
    box.write("a.hip", HUNGRY)
    processors = [
        "gfx701",
        "gfx906",
        "gfx908",
        "gfx90a",
        "gfx950",
        "gfx1010",
        "gfx1030",
        "gfx1100",
        "gfx1102",
        "gfx1201",
    ]
    assert set(processors) < set(PROCESSORS)
    plain_clang(box, f"--offload-arch={','.join(processors)} -O2 --cuda-device-only -c -save-temps a.hip -o a.hipfb")
    kernels = list(bundler.list_kernels(box / "a.hipfb"))
    assert len(kernels) == 5 * len(processors)
    for kernel in kernels:
        listing = (box / f"a-hip-amdgcn-amd-amdhsa-{kernel.target}.s").read_text().partition(f"\n{kernel.mangled}:")[2]
        stated = [
            int(re.search(rf"; {key}\W+(\d+)", listing)[1]) for key in ("Occupancy", "LDSByteSize", "ScratchSize")
        ]
        assert [kernel.occupancy, kernel.lds, kernel.scratch] == stated, kernel


def test_filters_and_sorting(box, prebuilt):
    prebuilt(hungry)
    light = "void app::light<float>(float*)"
    assert names(box, "--kernels") == ["scalar", "spiller", "tile", "vector", light]
    assert names(box, "--sort vgprs --top 1") == ["vector"]
    assert names(box, "--sort occupancy --top 2") == ["tile", "vector"]
    assert names(box, "--spills") == ["spiller"]
    assert names(box, "--filter '^s'") == ["scalar", "spiller"]
    assert names(box, "--filter '(float*'") == [light]
    assert "there is code for gfx90a" in run(box, "inspect a.o --target gfx908", 2).stderr


@on_every_toolchain
@pytest.mark.parametrize("flags", ["-g", "-gdwarf-4 -O2", "-g -fgpu-rdc"])
def test_source_lines(box, flags):
    box.write("lib/k.h", "\ntemplate <class T> __global__ void inner(T *out) { *out = 1; }")
    last = "\n" * 200 + "KERNEL(last) { *out = 3; }"
    box.write("a.hip", '#include "lib/k.h"\n\nKERNEL(outer) { *out = 2; }\nvoid go() { LAUNCH(inner<int>); }' + last)
    plain_clang(box, f"{GFX90A} {flags} -c a.hip")
    kernels = run_json(box, "inspect --kernels a.o")["files"][0]["kernels"]
    found = {each["mangled"]: (each["source_file"], each["source_line"]) for each in kernels}
    source, header = str(box / "a.hip"), str(box / "lib/k.h")
    assert found == {"outer": (source, 3), "last": (source, 204), "_Z5innerIiEvPT_": (header, 2)}


def test_json_and_api_are_documented(box, prebuilt):
    prebuilt(two_units)
    document = run_json(box, "inspect --kernels prog")
    assert (document["schema"], document["schema_version"]) == ("hipcc-py/inspect", 1)
    assert list(document["files"][0]) == [*bundler.FileSummary._fields, "kernels"]
    manual = (REPOSITORY / "docs/library.md").read_text()
    fields = [field for name in bundler.__all__ for field in getattr(getattr(bundler, name), "_fields", ())]
    assert [word for word in (*bundler.__all__, *fields) if not re.search(rf"`{word}[`(]", manual)] == []


def test_examples_of_the_library_manual_run(box, prebuilt):
    prebuilt(two_units)
    examples = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/library.md").read_text(), re.DOTALL)
    printed = box.run([sys.executable, "-c", "\n".join(examples)]).stdout
    assert "no code for gfx1100" in printed
    assert {(each.target, each.name) for each in bundler.list_kernels(box / "small.hipfb")} == {("gfx90a", "first")}


def test_importing_the_package_loads_none_of_it(box):
    listing = "import sys, hipcc_py.bundler; print([m for m in sys.modules if m.startswith('hipcc_py.bundler.')])"
    assert box.run([sys.executable, "-c", listing]).stdout == "[]\n"
