"""With the cache and without it, a compile gives the same object, diagnostics and depfile."""

import os

import pytest

from hipcc_py.driver.compile.pch import choice
from tests.support.cached_compiles import QUICK, WRAPPER, compile_once, last_report, precompiled, use_tiny_toolchain
from tests.support.cached_compiles import assert_same_with_cache as check
from tests.support.sandbox import GFX90A, RDC
from tests.support.toolchains import CLANG_15, CLANG_19, ROCM_7, on_every_toolchain, on_toolchains

FLAGS = f"{QUICK} {GFX90A} -MD -MP -Ifirst -Iinc"
KERNEL = "KERNEL(k) { *out = VALUE; }"


@pytest.fixture
def project(box):
    """One that has its own headers precompiled too."""
    use_tiny_toolchain(box)
    box.variables["HIPCC_PY_PRECOMPILE"] = "auto"
    return box


def guarded(text):
    return f"#pragma once\n{text}\n"


def warm_up(box, header, source=f'#include "a.h"\n{KERNEL}', **options):
    box.write("inc/a.h", guarded(header))
    box.write("a.hip", source)
    return check(box, **{"flags": FLAGS, "times": 3, "eagerly": True} | options)


@on_toolchains(CLANG_15, ROCM_7)
def test_hips_own_headers_are_reused_however_a_file_spells_them(box):
    box.variables["HIPCC_PY_CACHE"] = str(box.folder.parent / "cache")
    flags = f"{GFX90A} -MD"
    body = "\n__global__ void k(float *p) { int unused; p[threadIdx.x] = sinf(*p); }\nvoid go() { k<<<1, 1>>>(0); }"
    box.write("a.hip", "#include <hip/hip_runtime.h>" + body)
    assert compile_once(box, flags, "a.hip")[1] == 0
    assert not precompiled(box, "hip_runtime.h"), "a one-off compile must not pay for a preamble"
    box.write("own.h", '#ifndef OWN_H\n#define OWN_H\n#include "hip/hip_runtime.h"\nint own();\n#endif')
    (box / "b.hip").write_bytes(b'\xef\xbb\xbf/* Title\r\n */\r\n # include"own.h" // why\r\n' + body.encode())
    assert check(box, flags, source="b.hip", times=choice.SIGHTINGS - 1)[1] == 2
    assert precompiled(box, "amd_hip_runtime.h") == 2


@pytest.mark.parametrize("option", ["-Iinc", "-isystem inc", "-idirafter inc", "-Iinc/include/hip"])
def test_project_header_is_not_precompiled_by_default(project, option):
    del project.variables["HIPCC_PY_PRECOMPILE"]
    for name in ("inc/vector", "inc/include/hip/vector", "inc/a.h", "inc/include/hip/a.h"):
        project.write(name, guarded("#define VALUE 1\nint of_the_project();"))
    project.write("a.hip", f"#include <{'a.h' if 'after' in option else 'vector'}>\n{KERNEL}")
    assert check(project, f"{QUICK} {GFX90A} {option}", times=2, eagerly=True)[1] == 2
    assert not precompiled(project, "of_the_project")


@on_toolchains(CLANG_15, ROCM_7)
@pytest.mark.parametrize(("macro", "served_by"), [("OWN 3", "map"), ("SEEN", "__clang_hip_runtime_wrapper.h")])
def test_listed_header_is_seen_through_macros_that_it_does_not_mention(project, macro, served_by):
    del project.variables["HIPCC_PY_PRECOMPILE"]
    project.write("system/map", "#pragma once\n#ifdef SEEN\n#undef SEEN\nint seen();\n#endif\nint of_map();")
    project.write("inc/a.h", f"#pragma once\n#define {macro}\n#include <map>\n#ifdef SEEN\n#error twice\n#endif")
    project.write("a.hip", '#include "a.h"\nKERNEL(k) {}')
    result, reused = check(project, FLAGS, times=2, eagerly=True)
    assert (result.status, reused) == (0, 2)
    assert f"{served_by} was precompiled" in last_report(project)


def test_sightings_count_from_when_a_header_was_last_precompiled(project):
    """Two ways of starting take turns. What they share comes first, and a small build pays for nothing more."""
    del project.variables["HIPCC_PY_PRECOMPILE"]
    for name in ("map", "set"):
        project.write(f"system/{name}", guarded(f"int of_{name}();"))
    made = []
    for name in ("map", "set") * 4:
        project.write("a.hip", f"#include <{name}>\nKERNEL(k) {{}}")
        compile_once(project, FLAGS, "a.hip")
        made.append(precompiled(project, WRAPPER))
    assert made == [0, 0, 2, 2, 2, 2, 2, 4]
    assert (precompiled(project, "of_map"), precompiled(project, "of_set")) == (0, 2)


def test_unknown_option_takes_the_plain_path(project):
    assert warm_up(project, "#define VALUE 1", flags=f"{FLAGS} -fshort-enums", times=2)[1] == 0


@on_every_toolchain
def test_project_header_is_precompiled_and_its_change_noticed(project):
    before, reused = warm_up(project, "#define VALUE 1")
    assert reused == 2
    assert precompiled(project, "a.h")
    status = (project / "inc/a.h").stat()
    project.write("inc/a.h", guarded("#define VALUE 2"))
    os.utime(project / "inc/a.h", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert check(project, FLAGS)[0] != before


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("first/a.h", "#define VALUE 2"),
        ("a.h", "#define VALUE 2"),
        ("first/sub/b.h", "#define VALUE 2"),
        ("first/optional.h", "#undef VALUE\n#define VALUE 2"),
        ("a.hip", f'#define CHOICE 2\n#include "a.h"\n{KERNEL}'),
    ],
    ids=["shadows", "shadows-beside-the-source", "shadows-deep", "answers-has-include", "macro-above"],
)
def test_change_around_a_precompiled_header_is_noticed(project, name, text):
    project.write("inc/sub/b.h", "#ifdef CHOICE\n#define VALUE CHOICE\n#else\n#define VALUE 1\n#endif")
    before, _ = warm_up(project, "#include <sub/b.h>\n#if __has_include(<optional.h>)\n#include <optional.h>\n#endif")
    assert precompiled(project, "a.h")
    project.write(name, text)
    assert check(project, FLAGS)[0].object != before.object


def test_changed_flag_and_new_compiler_are_noticed(project):
    warm_up(project, "#ifndef VALUE\n#define VALUE __clang_major__\n#endif")
    check(project, f"{FLAGS} -DVALUE=3")
    assert "a.h was precompiled" not in last_report(project)
    project.variables |= CLANG_19.build_variables
    assert check(project, FLAGS)[1] == 0


# What the header holds, and what the source adds.
UNSAFE = {
    "initialiser-order": ("int f(int); namespace a { static int x = f(1); } static int y = f(2);", ""),
    "lambda": (
        "static auto two = [] { return 2; };",
        "static auto one = [] { return 1; }; int f() { return one() - two(); }",
    ),
    "assembly-order": ('#ifndef __HIP_DEVICE_COMPILE__\nasm("a:"); namespace n { asm("b:"); } asm("c:");\n#endif', ""),
    "static-variable": (
        "static __constant__ int v; inline int get() { return device_value(v); }",
        "int f() { return get(); }",
    ),
    "file-name": ("inline const char *where() { return __builtin_FILE(); }", "auto f() { return where(); }"),
    "date": ("inline const char *when() { return __TIME__; }", ""),
    "pragma": ("#pragma clang fp contract(off)", "float f(float a) { return a * a + a; }"),
    "warning": ("#warning old header", ""),
    "has-include": ('#if __has_include("../system/__clang_hip_runtime_wrapper.h")\n#endif', ""),
}


@on_toolchains(CLANG_15, ROCM_7)
@pytest.mark.parametrize("name", UNSAFE)
def test_header_that_clang_would_precompile_wrongly_gives_the_plain_result(project, name):
    header, rest = UNSAFE[name]
    flags = f"{QUICK} {GFX90A} -std=c++17 -MMD -Iinc -ffile-prefix-map={project.folder}=/project"
    source = f'#include "a.h"\n{KERNEL}\n{rest}'
    assert warm_up(project, f"#define VALUE 1\n{header}", source, flags=flags, times=2, eagerly=True)[0].status == 0


def test_header_named_by_a_macro_is_noticed_when_it_appears(project):
    flags = f"{FLAGS} -DEXTRA='\"extra.h\"'"
    before, _ = warm_up(
        project, "#if __has_include(EXTRA)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif", flags=flags
    )
    project.write("inc/extra.h", "")
    assert check(project, flags)[0].object != before.object


def test_entries_of_another_version_are_not_used(project):
    warm_up(project, "#define VALUE 1")
    for path in (project.folder.parent / "cache").glob("v1/*/*"):
        path.rename(path.with_name("0.1.0-" + path.name.split("-", 1)[1]))
    assert check(project, FLAGS)[1] == 0


def test_full_debug_information_is_complete(project):
    project.write(WRAPPER, (project / WRAPPER).read_text() + "namespace n { using ::printf; }")
    warm_up(project, "#define VALUE 1", flags=f"{FLAGS} -g --hipcc-precompile=toolchain", times=2)
    assert "DW_TAG_imported_declaration" in project.run("readelf --debug-dump=info a.o").stdout


@on_toolchains(ROCM_7)
@pytest.mark.parametrize("flags", [GFX90A, RDC])
def test_error_that_is_pending_in_a_precompiled_header_is_still_given(project, flags):
    flags = f"{QUICK} {flags} -MD -Iinc"
    warm_up(project, "#define VALUE 1\nvoid host(); inline __host__ __device__ void both() { host(); }", flags=flags)
    assert precompiled(project, "a.h")
    project.write("a.hip", '#include "a.h"\nKERNEL(k) { both(); }')
    (status, diagnostics, *_), _ = check(project, flags)
    assert status == 1
    assert "reference to __host__ function 'host'" in diagnostics


@pytest.mark.parametrize("folder", ["inc", "ABSOLUTE"])
def test_warning_in_a_precompiled_template_keeps_its_include_stack(project, folder):
    flags = f"{QUICK} {GFX90A} -MMD -I{project / 'inc' if folder == 'ABSOLUTE' else folder}"
    header = "template <class T> __device__ int f(T x) { return x << 40; }"
    (_, diagnostics, *_), reused = warm_up(
        project, header, '// Title\n\n#include "a.h"\nKERNEL(k) { *out = f(*out); }', flags=flags
    )
    assert "In file included from a.hip:3:" in diagnostics
    assert reused == 2


def test_damaged_cache_costs_only_time(project):
    warm_up(project, "#define VALUE 1")
    for pattern in ("*.pch", "*"):
        for path in (project.folder.parent / "cache").rglob(pattern):
            if path.is_file():
                contents = bytearray(path.read_bytes() or b" ")
                contents[len(contents) // 2] ^= 1
                path.write_bytes(contents)
        check(project, FLAGS, times=2)


def test_unwritable_cache_costs_only_time(project):
    project.variables["HIPCC_PY_CACHE"] = "/dev/null/cache"
    assert warm_up(project, "#define VALUE 1", times=2)[1] == 0


def test_cache_keeps_to_its_limit_and_can_be_shown_and_cleared(project):
    def size():
        return sum(path.stat().st_size for path in (project.folder.parent / "cache").rglob("*") if path.is_file())

    warm_up(project, "#define VALUE 1")
    limit = size() // 2
    project.variables["HIPCC_PY_CACHE_SIZE"] = str(limit)
    check(project, f"{FLAGS} -DOTHER", times=3)
    assert 0 < size() <= limit
    assert "precompiled headers" in project.hipcc("cache").stdout
    project.hipcc("cache clear")
    assert not list((project.folder.parent / "cache").glob("v1/*/*"))
    assert "HIPCC_PY_CACHE_SIZE" in project.hipcc_error("cache", {"HIPCC_PY_CACHE_SIZE": "plenty"})
