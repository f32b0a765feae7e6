"""What `doctor` learns from the loader, the toolchain and the runtime. Each fault is also shown to be a real one."""

import shutil
import sys
from pathlib import Path

import pytest

from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.doctor import machine
from hipcc_py.doctor.machine import Device
from tests.support import nullgpu
from tests.support.messages import assert_mentions
from tests.support.reports import run, two_units
from tests.support.sandbox import GFX90A, TINY, Sandbox
from tests.support.toolchains import CLANG_19, ROCM_7, on_toolchains
from tests.support.unloadable import with_unknown_relocation

SITE = "env/lib/python3.12/site-packages"


@pytest.fixture(autouse=True)
def _built(box, prebuilt):
    prebuilt(two_units)
    box.share_temporary_folder()


def library(box: Sandbox, name: str, source: str, flags: str = "") -> None:
    """A module with a kernel."""
    (box / name).parent.mkdir(parents=True, exist_ok=True)
    box.write("part.c", source)
    runtime = f"-L{box.toolchain.build_variables.get('HIP_LIB_PATH', '/usr/lib')} -lamdhip64"
    box.run(f"cc -shared -fPIC part.c second.o -Wl,--no-as-needed {runtime} {flags} -o {name}")


def assert_log_is_known(box: Sandbox, log: str, *words: str) -> None:
    assert_mentions(run(box, "doctor --log -", 1, input=log).stdout, *words)


def import_error(box: Sandbox, name: str) -> str:
    result = box.run([sys.executable, "-S", "-c", f"import ctypes; ctypes.CDLL('./{name}')"], check=False)
    assert result.returncode
    return result.stderr


def install(box: Sandbox, wheel: str) -> None:
    files = (path.relative_to(box / SITE) for path in (box / SITE / wheel).rglob("*"))
    box.write(f"{SITE}/{wheel}-1.dist-info/RECORD", "\n".join(f"{file},," for file in files))


def test_a_missing_function_is_found_without_running_the_file(box):
    source = """
        #include <stdio.h>
        int hipOfNextRelease(void), PyList_New(void);
        __attribute__((constructor)) static void mark(void) { fopen("ran", "w"); }
        static void *resolve(void) { __builtin_trap(); }
        static void chosen(void) __attribute__((ifunc("resolve")));
        int call(void) { chosen(); return hipOfNextRelease() + PyList_New(); }"""
    library(box, "ext.so", source)
    shown = run(box, "doctor ext.so --gpu gfx90a", 1).stdout
    assert "defines hipOfNextRelease\n" in shown and "1 problem" in shown and "ran" not in box.files()
    library(box, "ext.so", "int hipOfNextRelease(void), (*call)(void) = hipOfNextRelease;")
    assert_log_is_known(box, import_error(box, "ext.so"), "lacks a function")


def test_a_missing_symbol_version(box):
    def provider(version: str) -> None:
        box.write("versions", f"{version} {{ global: f; }};")
        library(box, "libf.so", "void f(void) {}", "-Wl,--version-script=versions")

    provider("NEW")
    library(box, "ext.so", "void f(void); void g(void) { f(); }", "-L. -lf -Wl,-rpath,$ORIGIN")
    provider("OLD")
    assert_mentions(run(box, "doctor ext.so --gpu gfx90a", 1).stdout, "symbol version NEW", "libf.so lacks")
    assert_log_is_known(box, import_error(box, "ext.so"), "symbol version")


def test_an_audit_library_is_not_run(box):
    library(box, "audit.so", '#include <stdio.h>\nint la_version(int v) { fopen("ran", "w"); return v; }')
    library(box, "ext.so", "", f"-Wl,--audit={box / 'audit.so'}")
    shown = run(box, "doctor ext.so --gpu gfx90a").stdout
    assert "audit library" in shown and "symbols bind" not in shown and "ran" not in box.files()


@on_toolchains(ROCM_7)
def test_an_executable_stack(box):
    library(box, "libdeep.so", "", "-Wl,-z,execstack")
    library(box, "ext.so", "", "-L. -ldeep -Wl,-rpath,$ORIGIN")
    assert "libdeep.so: it asks for an executable stack" in run(box, "doctor ext.so --gpu gfx90a", 1).stdout
    assert_log_is_known(box, import_error(box, "ext.so"), "noexecstack")


def test_wheels_bind_against_each_other_and_one_alternative_will_do(box):
    library(box, f"{SITE}/base/libbase.so", "void shared(void) {}", "-Wl,-soname,libbase.so")
    library(box, f"{SITE}/alpha/_rocm5.so", "void shared(void), (*f)(void) = shared;", f"-L{SITE}/base -lbase")
    library(box, f"{SITE}/alpha/_rocm9.so", "void hipOfNextRelease(void), (*f)(void) = hipOfNextRelease;")
    install(box, "base")
    install(box, "alpha")
    assert_mentions(run(box, "doctor --python env --gpu gfx90a").stdout, "symbols bind", "the runtime loads")
    (box / SITE / "alpha/_rocm5.so").unlink()
    assert_mentions(run(box, "doctor --python env --gpu gfx90a", 1).stdout, "error: alpha 1", "hipOfNextRelease")


def test_a_wheel_that_leaves_the_runtime_to_a_missing_library(box):
    library(box, "libhipblas.so.3", "", "-Wl,-soname,libhipblas.so.3")
    (box / SITE / "alpha").mkdir(parents=True)
    box.run(f"cc -shared second.o -Wl,--no-as-needed libhipblas.so.3 -o {SITE}/alpha/_C.so")
    install(box, "alpha")
    shown = run(box, "doctor --python env --gpu gfx90a").stdout
    assert_mentions(shown, "libhipblas.so.3, which _C.so needs, is not found", "the runtime loads")
    assert "symbols bind" not in shown


def test_a_second_comgr(box):
    library(box, f"{SITE}/alpha/libamd_comgr.so.2", "", "-Wl,-soname,libamd_comgr.so.2")
    flags = f"{SITE}/alpha/libamd_comgr.so.2 -Wl,--enable-new-dtags,-rpath,$ORIGIN"
    library(box, f"{SITE}/alpha/_C.so", "", flags)
    install(box, "alpha")
    (box / "other").mkdir()
    shutil.copy(box / SITE / "alpha/libamd_comgr.so.2", box / "other")
    assert "second COMGR" not in run(box, "doctor --python env").stdout
    shown = run(box, "doctor --python env", 1, env={"LD_LIBRARY_PATH": str(box / "other")}).stdout
    assert_mentions(shown, "second COMGR", "other/libamd_comgr.so.2 and", "alpha/libamd_comgr.so.2")


def test_code_that_only_the_runtime_refuses(box):
    box.write("data.s", '.section .rodata\n.incbin "bad.co"\n.section .note.GNU-stack')
    with_unknown_relocation(box, "bad.co")
    library(box, "ext.so", "", "data.s")
    run(box, "check ext.so --gpu gfx90a")
    assert_mentions(run(box, "doctor ext.so --gpu gfx90a", 1).stdout, "ext.so: the runtime refuses it")


def test_a_gcc_without_cxx_headers(box):
    """`-nostdinc++` leaves clang as such a GCC does."""
    flags = {"HIPCC_COMPILE_FLAGS_APPEND": "-nostdinc++ -ferror-limit=1"}
    assert_mentions(run(box, "doctor --gpu gfx90a", 1, env=flags).stdout, "does not compile", "libstdc++-N-dev")


@pytest.mark.parametrize(("name", "folder"), [("rocblas", "rocblas/5/library"), ("hipblaslt", "hipblaslt/library")])
def test_kernel_folders(box, name, folder):
    variable = f"{name.upper()}_TENSILE_LIBPATH"
    library(box, f"lib{name}.so.1", f'char variable[] = "{variable}";')
    library(box, "ext.so", "", f"-L. -l:lib{name}.so.1 -Wl,-rpath,$ORIGIN")
    assert "is not found beside it" in run(box, "doctor ext.so --gpu gfx90a", 1).stdout
    for target, place in (("gfx1030", folder), ("gfx90a", "elsewhere")):
        (box / place).mkdir(parents=True)
        shutil.copy(box / f"{target}.co", box / place)
    assert f"{folder}: no code for gfx90a" in run(box, "doctor ext.so --gpu gfx90a", 1).stdout
    run(box, "doctor ext.so --gpu gfx90a", env={variable: "elsewhere"})


@on_toolchains(ROCM_7)
def test_kernels_that_need_pcie_atomics(box):
    source = """
        extern "C" __device__ unsigned long __ockl_printf_begin(unsigned long);
        KERNEL(talks) { __ockl_printf_begin(0); }
        KERNEL(silent) {}
        int main() { LAUNCH(talks); hipDeviceSynchronize(); }"""
    box.write("main.hip", source)
    box.hipcc(f"{TINY} {GFX90A} main.hip -o prog")
    variables = {"AMD_LOG_LEVEL": "1", **nullgpu.variables("gfx90a", box / "launches")}
    run(box, "doctor prog", env=variables)
    for link in Path(variables["NULLGPU_TOPOLOGY"]).glob("nodes/*/io_links/0/properties"):
        link.write_text(link.read_text().replace("flags 1", "flags 13"))
    assert "cannot launch: talks\n" in run(box, "doctor prog", 1, env=variables).stdout
    assert_log_is_known(box, box.run("./prog", variables, check=False).stderr, "PCIe atomics")


@on_toolchains(CLANG_19)
def test_a_gpu_without_code_can_be_hidden(box):
    agents = (f"Agent {number} Name: {gpu}" for number, gpu in enumerate(["CPU", "gfx1036", "gfx1030"], 1))
    box.write("bin/rocminfo", f"#!/bin/sh\necho {' '.join(agents)}")
    (box / "bin/rocminfo").chmod(0o755)
    box.variables["PATH"] = f"{box / 'bin'}:{box.variables['PATH']}"
    assert_mentions(run(box, "doctor prog", 1).stdout, "no code for gfx1036", "HIP_VISIBLE_DEVICES=1.")
    assert "gfx1036" not in run(box, "doctor prog", env={"HIP_VISIBLE_DEVICES": "1"}).stdout
    assert "every GPU is hidden" in run(box, "doctor prog", 1, env={"HIP_VISIBLE_DEVICES": "2"}).stdout


@on_toolchains(ROCM_7)
def test_gpus_are_hidden_as_by_the_runtime(box, monkeypatch):
    count = "import ctypes as c; c.CDLL('libamdhip64.so').hipGetDeviceCount(c.byref(n := c.c_int())); print(n.value)"
    hip, rocr, cuda = "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"
    for variables in [
        {hip: ""},
        {hip: "1,0"},
        {hip: "0,1"},
        {rocr: " 0"},
        {rocr: "1"},
        {cuda: "1"},
        {cuda: "1", hip: "0"},
    ]:
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            ours = len(machine.visible([Device(TargetId("gfx90a"))]))
        assert box.run_with_gpu([sys.executable, "-S", "-c", count], "gfx90a", variables).stdout == f"{ours}\n"
