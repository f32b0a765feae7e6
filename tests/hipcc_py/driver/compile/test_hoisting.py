"""Listed headers that a project's header includes further down are read first, if that changes nothing."""

import pytest

from tests.support.cached_compiles import (
    QUICK,
    assert_same_with_cache,
    compile_once,
    last_report,
    precompiled,
    use_tiny_toolchain,
)
from tests.support.sandbox import GFX90A, HIPCC_PY
from tests.support.toolchains import CLANG_19, CLANG_23, CLANG_24, ROCM_7, on_toolchains

FLAGS = f"{QUICK} {GFX90A} -std=c++17 -MD -Wshadow -Wundef"
IN_WRAPPER = """
int pick(long), next();
int side(int);
template <class T> __attribute__((noinline)) int leaf(T x) { return next() + x; }
template <class T> __attribute__((noinline)) int branch(T x) { return leaf(x) + 1; }
"""
OWN = "struct OfTheProject { int rank; }; inline int rank(OfTheProject t) { return t.rank; }"
# The project's text, the listed header that follows it, and the source.
DEPENDENT = {
    "tests-its-macro": ("#ifdef OF_MAP\n#define VALUE 2\n#endif", "#define OF_MAP", ""),
    "defines-its-macro": ("#define VALUE 2", "#undef VALUE\n#define VALUE 3", ""),
    "overload": ("inline int f() { return pick(1); }", "int pick(int);", "int g() { return f(); }"),
    "overload-in-a-constant": ("enum { E = sizeof pick(1) };", "char pick(int);", "int g() { return E; }"),
    "overload-in-a-template": (
        "template <class T> int f(T t) { return pick(t); }",
        "int pick(int);",
        "int g() { return f(1); }",
    ),
    "overload-for-the-device": (
        "__host__ __device__ inline int f() { return side(1); }",
        "__device__ inline int side(int) { return 5; }",
        "KERNEL(other) { *out = f(); }",
    ),
    "header-finds-our-overload": ("int pick(int);", "inline int f() { return pick(1); }", "int g() { return f(); }"),
    "header-finds-our-operator": (
        "int operator+(dim3, int);",
        "struct Any { Any(dim3); }; int operator+(Any, int); inline int f() { return dim3() + 1; }",
        "int g() { return f(); }",
    ),
    "name-like-a-flag": ("int used(int);", "int used(long); inline int f() { return used(1); }", "auto g = f;"),
    "using-directive": (
        "namespace own { int pick(int); } using namespace own;",
        "inline int f() { return pick(1); }",
        "int g() { return f(); }",
    ),
    "missing-include": ("inline Map *none() { return nullptr; }", "struct Map;", ""),
    "inside-a-namespace": ("namespace own {", "int f();", "} int g() { return own::f(); }"),
    "inside-extern-c": ('extern "C" {', "int f();", "} int g() { return f(); }"),
    "pragma": ("#pragma pack(1)", "struct S { char c; int i; };", "int g() { return sizeof(S); }"),
    "saved-macro": ('#pragma push_macro("VALUE")', "#define VALUE 2", '#pragma pop_macro("VALUE")'),
    "counter": ("enum { A = __COUNTER__ };", "enum { B = __COUNTER__ };", "int g() { return A - B; }"),
    "initialisers": ("static int a = next();", "static int b = next();", "int g() { return a - b; }"),
    "definitions": ("int a() { return 1; }", "int b() { return 2; }", ""),
    "warning": ("inline int f() { int later = 1; return later; }", "extern int later;", ""),
    "order-of-instantiations": (
        "inline int a() { return branch(1); }",
        "inline int b() { return branch(1l); }",
        "int g() { return branch(1l) + branch(1); }",
    ),
}


def write(box, own, listed="", source=""):
    use_tiny_toolchain(box, IN_WRAPPER)
    box.write("system/map", f"#pragma once\nint of_map();\n{listed}")
    box.write("own.h", f"#pragma once\n{own}\n#include <map>")
    box.write(
        "a.hip", f'#include "own.h"\n{source}\n#ifndef VALUE\n#define VALUE 1\n#endif\nKERNEL(k) {{ *out = VALUE; }}'
    )


@on_toolchains(CLANG_19, ROCM_7, CLANG_23, CLANG_24)
def test_independent_header_is_precompiled_without_the_projects_text(box):
    write(box, f"#define FAST 2\n{OWN}", "#ifdef FAST\nenum { SPEED = FAST };\n#endif", "int g() { return SPEED; }")
    result, reused = assert_same_with_cache(box, FLAGS, eagerly=True)
    assert (result.status, reused) == (0, 2)
    assert "map was precompiled" in last_report(box)
    assert not precompiled(box, "OfTheProject")


@on_toolchains(ROCM_7)
def test_second_source_of_many_pays_and_an_edit_is_noticed(box):
    write(box, OWN, "int pick(int);" + "".join(f"int padding{number}(int, int, int);\n" for number in range(8000)))
    box.write("b.hip", (box / "a.hip").read_text())
    for source in ("a.hip", "b.hip"):
        compile_once(box, FLAGS, source)
    assert not precompiled(box, "of_map"), "a small project would lose by it"
    for number in range(20):
        box.write(f"more{number}.hip", "")
    assert_same_with_cache(box, FLAGS, source="b.hip")
    assert precompiled(box, "of_map") == 2
    box.write("own.h", "#pragma once\nint f() { return pick(1); }\n#include <map>")
    assert_same_with_cache(box, FLAGS)
    assert "what own.h includes is not precompiled" in last_report(box)


@on_toolchains(ROCM_7)
def test_parallel_calls_share_the_examination(box):
    write(box, OWN, "".join(f"int padding{number}(int, int, int);\n" for number in range(8000)))
    names = [f"s{number}" for number in range(16)]
    for name in names:
        box.write(f"{name}.hip", (box / "a.hip").read_text())
    box.write("Makefile", f"all: {'.o '.join(names)}.o\n%.o: %.hip ; {HIPCC_PY} {FLAGS} -c $< -o $@\n")

    def objects(variables):
        box.run(["make", "-Bj4"], variables)
        return [(box / f"{name}.o").read_bytes() for name in names]

    assert objects({}) == objects({"HIPCC_PY_CACHE": "off"})
    assert precompiled(box, "of_map") == 2


@on_toolchains(ROCM_7)
@pytest.mark.parametrize("name", DEPENDENT)
def test_header_whose_place_matters_stays_there(box, name):
    write(box, *DEPENDENT[name])
    result, _ = assert_same_with_cache(box, FLAGS, eagerly=True)
    assert bool(result.status) == (name in ("missing-include", "overload-for-the-device"))
