"""A member that joins for its device code means what it would mean if host code had asked for it."""

import pytest

from tests.support.machine_code import profile
from tests.support.sandbox import RDC, Sandbox
from tests.support.toolchains import on_every_toolchain

on_every_linker = pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])


def build_objects(box: Sandbox) -> None:
    start = '__attribute__((constructor)) static void start() {{ printf("{} "); }}'
    box.compile(
        RDC,
        main=start.format("main")
        + """__device__ int twice(int); KERNEL(k) { *out = twice(*out); }
             const char *hook(), *ask(); int main() { printf("%s", ask()); }""",
        dev=start.format("dev")
        + """__device__ int twice(int x) { return 2 * x; }
             __attribute__((weak)) const char *hook() { return "default"; }""",
    )
    box.write("ask.cpp", "const char *hook(); const char *ask() { return hook(); }")
    box.write("user.cpp", 'const char *hook() { return "override"; }')
    box.run("g++ -c ask.cpp user.cpp")
    for name in ("dev", "ask", "user"):
        box.run(f"ar rcs lib{name}.a {name}.o")
    box.run("ar rcs libboth.a user.o dev.o")
    box.write("libscript.so", "INPUT(libdev.a)")


@on_every_linker
@pytest.mark.parametrize("libraries", ["-lask -luser -ldev", "-lask -lboth", "-lask -luser -lscript"])
def test_weak_definition_loses_and_constructor_runs_in_order(box, prebuilt, linker, libraries):
    prebuilt(build_objects)
    box.hipcc(f"-fuse-ld={linker} main.o -L. {libraries} -o prog")
    assert box.launch("prog").stdout == "main dev override"


@pytest.mark.parametrize("linker", ["bfd", "gold"])
def test_member_in_an_earlier_archive_displaces_nothing(box, prebuilt, linker):
    prebuilt(build_objects)
    box.hipcc(f"-fuse-ld={linker} main.o -L. -ldev -lask -luser -o prog")
    assert box.launch("prog").stdout == "main dev override"


def test_carried_weak_definition_loses_too(box, prebuilt):
    prebuilt(build_objects)
    box.hipcc("--device-link main.o -L. -lask -luser -ldev -o dlink.o")
    box.run("g++ main.o dlink.o -L. -lask -luser -ldev -lamdhip64 -o prog")
    assert box.launch("prog").stdout == "main dev override"


@on_every_toolchain
@pytest.mark.parametrize(
    "default",
    [
        "__attribute__((weak)) __device__ int hook(int) { return 1111; }",
        "__attribute__((weak)) __device__ int hook(int);",
    ],
    ids=["definition", "reference"],
)
def test_strong_device_function_in_an_archive_overrides_a_weak_one(box, default):
    box.compile(
        f"{RDC} --hipcc-func-supp",
        main=default + "KERNEL(k) { *out = hook ? hook(*out) : 0; } int main() {}",
        other="__attribute__((weak)) __device__ int hook(int) { return 3333; } KERNEL(unwanted) {}",
        tuned="__device__ int hook(int) { return 2222; }",
    )
    box.run("ar rcs libtuned.a other.o tuned.o")
    box.hipcc("main.o tuned.o -o expected")
    box.hipcc("main.o libtuned.a -o prog")
    assert profile(box / "prog") == profile(box / "expected")
