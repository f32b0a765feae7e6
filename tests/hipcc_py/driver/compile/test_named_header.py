"""`--hipcc-precompile=HEADER`, and the self-check that proves it safe."""

import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.cached_compiles import QUICK, assert_same_with_cache, compile_once, last_report, use_tiny_toolchain
from tests.support.machine_code import profile
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, HANG_SECONDS, HIPCC_PY, RDC
from tests.support.toolchains import CLANG_24, ROCM_7, on_toolchains

NAMED = "--hipcc-precompile=main.h"
REAL_HEADER = """
    #pragma once
    #include <hip/hip_runtime.h>
    #warning this header is old
    namespace app {
    static __constant__ int fixed = 42;
    inline __device__ int shared = 7;
    template <class T> int read(T &variable) { int v = 0; return hipMemcpyFromSymbol(&v, variable, 4) ? -1 : v; }
    inline int both() { return read(fixed) + read(shared); }
    }
"""
SOURCE = '__global__ void k(int *p) { *p = 1; }\nint main() { printf("%d", app::both()); }'
# This command stops between precompiling a header and checking it, until its input is closed.
HELD = """
import sys
from hipcc_py.main import main
from hipcc_py.driver.compile.pch import plain_parse
def held(*arguments, real=plain_parse.ir_for):
    print("held", flush=True)
    sys.stdin.read()
    return real(*arguments)
plain_parse.ir_for = held
sys.exit(main())
"""


@pytest.fixture(autouse=True)
def own_cache(box):
    box.variables["HIPCC_PY_CACHE"] = str(box.folder.parent / "cache")


@pytest.mark.parametrize(
    ("toolchain", "flags"),
    [(ROCM_7, f"{GFX90A} -g"), (ROCM_7, RDC), (CLANG_24, RDC)],
    ids=["debug", "rdc", "clang24-rdc"],
)
def test_header_that_warns_and_defines_device_variables_is_served_at_once(box, flags):
    box.write("main.h", REAL_HEADER)
    box.write("a.hip", SOURCE)
    box.hipcc(f"{flags} {NAMED} a.hip -o plain", {"HIPCC_PY_CACHE": "off"})
    result, reused = compile_once(box, f"{flags} {NAMED} -MMD", "a.hip")
    assert reused == 2
    assert result.diagnostics.count("warning: this header is old") == 1
    assert b"main.h" in result.depfile
    box.hipcc("a.o -o prog")
    assert profile(box / "prog").instructions == profile(box / "plain").instructions
    assert box.launch("prog").stdout == "49"
    box.hipcc(f"{flags} {NAMED} --hipcc-self-check -c a.hip")


@on_toolchains(ROCM_7)
def test_self_check_names_what_early_instantiation_changes(box):
    header = """
        #pragma once
        struct Item {};
        template <class T> constexpr int weight(T) { return 1; }
        template <class T> int weigh(T item) { return weight(item); }
        inline int weigh_item() { return weigh(Item{}); }
    """
    box.write("main.h", header)
    box.write("a.hip", "int weight(Item) { return 2; } int main() { return weigh_item(); }")
    message = box.hipcc_error(f"{GFX90A} -c a.hip", {"HIPCC_PY_PRECOMPILE": "main.h", "HIPCC_PY_SELF_CHECK": "1"})
    assert_mentions(message, "a.hip differs", "weigh<Item>")


@on_toolchains(ROCM_7)
def test_declined_header_is_named_with_its_reason_and_tried_only_once(box):
    box.write("main.h", "#pragma once\nstatic auto two = [](auto) { return 2; };")
    box.write("a.hip", "static auto one = [](auto) { return 1; }; int main() { return two(0) - one(0) - 1; }")
    reports = [box.hipcc(f"{GFX90A} {NAMED} a.hip -o prog{n} --hipcc-time").stderr for n in range(2)]
    assert all("main.h is not precompiled, as a lambda" in report for report in reports)
    assert "precompile headers" not in reports[-1]
    box.run("./prog1")


@on_toolchains(ROCM_7)
def test_report_suggests_the_header_that_weighs_most(box):
    box.write("heavy.h", "#pragma once\nint heavy();\n#include <map>")
    box.write("own.h", '#pragma once\n#include "heavy.h"')
    box.write("a.hip", '#include "own.h"')
    compile_once(box, GFX90A, "a.hip", eagerly=True)
    assert "heavy.h with --hipcc-precompile" in last_report(box)


@on_toolchains(ROCM_7, CLANG_24)
def test_lambdas_of_the_header_and_the_source_stay_apart(box):
    scope = "namespace app {{ {} }}" if box.toolchain.major == 24 else "{}"  # clang 22 itself merges them there
    box.write("main.h", "#pragma once\n" + scope.format("static auto two = [](int) { return 2; };"))
    three = scope.format("static auto three = [](int) { return 3; }; int f() { return three(0) - two(0); }")
    box.write("a.hip", three + "namespace app {} using namespace app; int main() { return f() - 1; }")
    assert compile_once(box, f"{GFX90A} {NAMED}", "a.hip")[1] == 2
    box.hipcc("a.o -o prog")
    box.run("./prog")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("#pragma redefine_extname answer other", "redefine_extname"),
        ('#pragma clang section data=".fast"', "clang section"),
        ('_Pragma("clang fp contract(off)")', "clang fp"),
        ("#pragma GCC visibility push(hidden)", "GCC visibility"),
        ("#define JOIN(a, b) a##b\ninline const char *day() { return JOIN(__DA, TE__); }", "__DATE__"),
    ],
)
def test_header_whose_effect_could_be_lost_is_declined(box, text, reason):
    use_tiny_toolchain(box)
    box.write("main.h", f"#pragma once\n{text}")
    box.write("a.hip", 'extern "C" int answer(); int counter = 5; int run() { return answer(); }')
    assert assert_same_with_cache(box, f"{QUICK} {GFX90A} -w {NAMED}")[0].status == 0
    assert_mentions(last_report(box), "main.h is not precompiled", reason)


def test_source_that_cannot_see_the_header_builds_without_it(box):
    use_tiny_toolchain(box)
    box.write("inc/main.h", "#pragma once\n#error not for this target")
    box.write("a.hip", "KERNEL(k) {}")
    assert compile_once(box, f"{QUICK} {GFX90A} {NAMED}", "a.hip")[0].status == 0
    assert "main.h is not on the include path" in last_report(box)


def test_cache_without_room_for_the_header_tries_only_once(box):
    use_tiny_toolchain(box)
    box.variables["HIPCC_PY_CACHE_SIZE"] = "400K"
    box.write("main.h", "#pragma once")
    for name in "ab":
        box.write(f"{name}.hip", f"KERNEL({name}) {{}}")
        assert compile_once(box, f"{QUICK} {GFX90A} {NAMED}", f"{name}.hip")[0].status == 0
        assert "the cache is too small" in last_report(box)
        assert ("precompile headers" in last_report(box)) == (name == "a")


@contextmanager
def maker_with_assistant(box):
    """Gives the call that makes the device's header, once a second call has left its plain parse in the cache."""
    box.write("b.hip", "")
    flags = shlex.split(f"{GFX90A} {NAMED} --hipcc-time -c")
    place = {"cwd": box.folder, "env": box.variables | {"HIPCC_PY_JOBS": "1"}, "text": True}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HELD, *flags, "a.hip"], **place, **pipes) as maker:
        assert maker.stdout.readline() == "held\n"
        assistant = subprocess.Popen([HIPCC_PY, *flags, "b.hip"], **place)
        entries, deadline = Path(box.variables["HIPCC_PY_CACHE"], "v1/preambles"), time.monotonic() + HANG_SECONDS
        while not any(b'target triple = "amdgcn' in each.read_bytes() for each in entries.glob("*[0-9a-f]")):
            assert assistant.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        yield maker
    assert assistant.wait() == 0


@on_toolchains(ROCM_7)
def test_call_that_waits_for_the_header_helps_to_check_it(box):
    box.write("main.h", REAL_HEADER)
    box.write("a.hip", SOURCE)
    with maker_with_assistant(box) as maker:
        assert_mentions(maker.communicate()[1], "another call helped to check main.h", "precompiled headers: 2 of 2")
    box.hipcc("a.o -o prog")
    assert box.launch("prog").stdout == "49"


@on_toolchains(ROCM_7)
def test_help_with_an_earlier_header_is_not_taken(box):
    box.write("main.h", "#pragma once")
    box.write("a.hip", SOURCE)
    with maker_with_assistant(box) as maker:
        maker.kill()
    box.write("main.h", REAL_HEADER)
    assert compile_once(box, f"{GFX90A} {NAMED}", "a.hip")[1] == 2
    assert "another call helped" not in last_report(box)
    box.hipcc("a.o -o prog")
    assert box.launch("prog").stdout == "49"
