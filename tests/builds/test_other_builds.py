"""Make, Meson, libtool, ccache and FindHIP's linker helper."""

import pytest

from tests.builds.projects import AWKWARD, QUICK, VENV_BIN, assert_runs, make_prefix, write_sources
from tests.support.sandbox import HIPCC_PY, RDC
from tests.support.toolchains import CLANG_19, CLANG_22, on_toolchains

ON_PATH = {"PATH": f"{VENV_BIN}:/usr/bin:/bin"}

# It finds the compiler as AMD's examples do, and like them names no target.
MAKEFILE = """\
ROCM_PATH ?= /opt/rocm
HIP_PATH ?= $(ROCM_PATH)
HIPCC = $(HIP_PATH)/bin/hipcc
CXX = $(HIPCC)
CXXFLAGS = -fgpu-rdc -I$(HIP_PATH)/include

prog: main.o libkernels.a
\t$(HIPCC) -fgpu-rdc main.o -L. -lkernels -L$(HIP_PATH)/lib -o $@
libkernels.a: helper.o library.o
\t$(AR) rcs $@ $^
"""


@pytest.mark.parametrize("switch", ["HIPCC", "HIP_PATH", "ROCM_PATH"])
def test_makefile(box, switch):
    write_sources(box)
    box.write("Makefile", MAKEFILE)
    variables = QUICK | ON_PATH | {"HCC_AMDGPU_TARGET": "gfx90a"}
    if switch == "HIPCC":
        box.run("make HIPCC=hipcc-py", variables)
    else:
        box.run("make", variables | {switch: str(make_prefix(box))})
    assert_runs(box, "prog")


def test_meson_with_its_thin_archives(box):
    write_sources(box)
    box.write(
        "meson.build",
        """
        project('demo', 'cpp')
        add_project_arguments('-fgpu-rdc', '--offload-arch=gfx90a', language: 'cpp')
        executable('prog', 'main.cpp', link_with: static_library('kernels', 'helper.cpp', 'library.cpp'))""",
    )
    box.run("meson setup build", ON_PATH | {"CXX": "hipcc-py"})
    box.run("ninja -C build", QUICK | ON_PATH)
    assert (box / "build/libkernels.a").read_bytes().startswith(b"!<thin>")
    assert_runs(box, "build/prog")


def test_libtool_shared_library_though_it_drops_our_link_flags(box):
    write_sources(box)
    box.write(
        "configure.ac",
        """
        AC_INIT([demo], [1])
        AM_INIT_AUTOMAKE([foreign no-dependencies])
        AC_PROG_CXX
        LT_INIT([disable-static])
        AC_OUTPUT([Makefile])""",
    )
    box.write(
        "Makefile.am",
        f"""
        AM_CXXFLAGS = {RDC}
        lib_LTLIBRARIES = libkernels.la
        libkernels_la_SOURCES = helper.cpp library.cpp
        bin_PROGRAMS = prog
        prog_SOURCES = main.cpp
        prog_LDADD = libkernels.la""",
    )
    box.run("autoreconf --install")
    box.run(["./configure", f"CXX={HIPCC_PY}", f"--prefix={box / 'installed'}"], QUICK)
    log = box.run("make install", QUICK).stdout.splitlines()
    assert ["-fgpu-rdc" in line for line in log if line.startswith("libtool: link:") and " -shared " in line] == [False]
    assert box.kernels("installed/lib/libkernels.so") == {"gfx90a": ["in_library"]}
    assert box.launch("installed/bin/prog").kernels == ["in_library", "in_main"]


def test_linker_helper_with_openmp_objects_in_an_archive(box):
    helper = make_prefix(box, AWKWARD) / "bin/hipcc_cmake_linker_helper"
    write_sources(box)
    threads = """
        #include <omp.h>
        extern "C" int threads() {
          int count = 0;
        #pragma omp parallel num_threads(3) reduction(+ : count)
          count += omp_in_parallel();
          return count;
        }
        static int shown = printf("%d threads\\n", threads());"""
    with open(box / "library.cpp", "a") as source:
        source.write(threads)
    box.hipcc(f"{RDC} -fopenmp=libomp -c helper.cpp library.cpp main.cpp")
    box.run("ar qc libkernels.a helper.o library.o")
    arguments = f"{RDC} -Wl,--export-dynamic -fopenmp=libomp main.o libkernels.a -o prog".split()
    box.run([str(helper), str(box.toolchain.clang_folder), *arguments])
    assert_runs(box, "prog")
    assert box.launch("prog").stdout == "3 threads\n"
    assert " T threads" in box.run("nm -D prog").stdout


@on_toolchains(CLANG_19)
@pytest.mark.parametrize(
    ("first", "major"), [([str(CLANG_22.clang_folder)], 22), (["/no/rocm/llvm/bin"], 19), (["."], 19), ([], 19)]
)
def test_linker_helper_uses_the_folder_only_if_it_holds_a_clang(box, first, major):
    helper = make_prefix(box) / "bin/hipcc_cmake_linker_helper"
    assert f"clang version {major}." in box.run([str(helper), *first, "--version"]).stdout
