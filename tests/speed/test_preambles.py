"""With the cache and without it, a compile gives the same object, diagnostics and depfile."""

import os
import re
import shutil

import pytest

from tests.speed.splitting import reuse
from tests.support.sandbox import GFX90A, RDC
from tests.support.toolchains import CLANG_15, CLANG_19, CLANG_22, on_every_toolchain, on_toolchains

# Clang forces a header of this name on every HIP file. A tiny one in its place makes each pass quick.
WRAPPER = "system/__clang_hip_runtime_wrapper.h"
QUICK = "-nogpuinc -isystem system -include __clang_hip_runtime_wrapper.h -Wall"
FLAGS = f"{QUICK} {GFX90A} -MD -Ifirst -Iinc"
KERNEL = "KERNEL(k) { *out = VALUE; }"


@pytest.fixture
def project(box):
    tiny = os.path.join(os.path.dirname(__file__), "../support/tiny_hip.h")
    (box / "system").mkdir()
    shutil.copy(tiny, box / WRAPPER)
    box.variables["HIPCC_PY_CACHE"] = str(box.folder.parent / "cache")
    return box


def compile_once(box, flags, cache, source):
    for name in ("a.o", "a.d"):
        (box / name).unlink(missing_ok=True)
    env = {} if cache else {"HIPCC_PY_CACHE": "off"}
    result = box.hipcc(f"{flags} -c {source} -o a.o -MP --hipcc-time", env, check=False)
    diagnostics, *report = re.split(r"hipcc-py: [\d.]+ s in all", result.stderr)
    outputs = [(box / name).read_bytes() if (box / name).exists() else None for name in ("a.o", "a.d")]
    return (result.returncode, diagnostics, *outputs), reuse("".join(report), "passes")[0]


def check(box, flags, times=1, source="a.hip"):
    """Compiles with the cache `times` times, each like without it. Returns the result, and the last one's reuse."""
    expected, _ = compile_once(box, flags, False, source)
    for _ in range(times):
        result, reused = compile_once(box, flags, True, source)
        assert result == expected
    return expected, reused


def precompiled(box):
    """The directives of each preamble that is in use."""
    folder = box.folder.parent / "cache/v1/preambles"
    return sorted((folder / f"{path.name.partition('-')[0]}.h").read_text() for path in folder.glob("*.pch"))


def padded(text):
    """A header long enough to earn a preamble of its own quickly."""
    return f"#pragma once\n{text}\n" + "// padding\n" * 2000


def warm_up(box, header, source=f'#include "a.h"\n{KERNEL}', **options):
    box.write("inc/a.h", padded(header))
    box.write("a.hip", source)
    return check(box, **{"flags": FLAGS, "times": 4} | options)


@pytest.mark.parametrize(
    ("toolchain", "more"),
    [(CLANG_15, ""), (CLANG_15, "-fgpu-rdc"), (CLANG_19, "-gline-tables-only"), (CLANG_22, "-fgpu-rdc")],
    ids=["15", "15-rdc", "19-lines", "22-rdc"],
)
def test_hips_own_headers_are_reused_however_a_file_spells_them(project, more):
    flags = f"{GFX90A} -MD {more}"
    body = "\n__global__ void k(float *p) { int unused; p[threadIdx.x] = sinf(*p); }\nvoid go() { k<<<1, 1>>>(0); }"
    project.write("a.hip", "#include <hip/hip_runtime.h>" + body)
    assert compile_once(project, flags, True, "a.hip")[1] == 0
    assert not precompiled(project), "a one-off compile must not pay for a preamble"
    project.write("own.h", '#ifndef OWN_H\n#define OWN_H\n#include "hip/hip_runtime.h"\nint own();\n#endif')
    (project / "b.hip").write_bytes(b'\xef\xbb\xbf/* Title\r\n */\r\n # include"own.h" // why\r\n' + body.encode())
    assert check(project, flags, source="b.hip")[1] == 2
    assert precompiled(project) == ["#include <hip/hip_runtime.h>\n"] * 2


@on_every_toolchain
def test_project_header_is_precompiled_and_its_change_noticed(project):
    before, reused = warm_up(project, "#define VALUE 1")
    assert reused == 2
    assert "#include <a.h>\n" in precompiled(project)
    status = (project / "inc/a.h").stat()
    project.write("inc/a.h", padded("#define VALUE 2"))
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
    assert "#include <a.h>\n" in precompiled(project)
    project.write(name, text)
    assert check(project, FLAGS)[0][2] != before[2]


def test_changed_flag_and_new_compiler_are_noticed(project):
    warm_up(project, "#ifndef VALUE\n#define VALUE __clang_major__\n#endif")
    assert check(project, f"{FLAGS} -DVALUE=3")[1] == 0
    project.variables |= CLANG_19.build_variables
    assert check(project, FLAGS)[1] == 0


HAZARDS = {
    "initialiser-order": "int f(int); namespace a { static int x = f(1); } static int y = f(2);",
    "definition-order": "namespace a { int f() { return 1; } } int g() { return 2; }",
    "static-variable": "static __device__ int v; inline int get() { return device_value(v); }",
    "date": "inline const char *when() { return __TIME__; }",
    "pushed-macro": '#pragma push_macro("X")',
    "warning": "#warning old header",
}


@pytest.mark.parametrize("name", HAZARDS)
def test_header_that_clang_would_precompile_wrongly_is_parsed_anew(project, name):
    assert warm_up(project, f"#define VALUE 1\n{HAZARDS[name]}")[1] == 2
    # The first two concern host code alone, so the device's pass may precompile them.
    assert precompiled(project).count("#include <a.h>\n") == name.endswith("-order")


def test_full_debug_information_is_complete(project):
    project.write(WRAPPER, (project / WRAPPER).read_text() + "namespace n { using ::printf; }")
    warm_up(project, "#define VALUE 1", flags=f"{FLAGS} -g", times=2)
    assert "DW_TAG_imported_declaration" in project.run("readelf --debug-dump=info a.o").stdout


@on_toolchains(CLANG_22)
@pytest.mark.parametrize("flags", [GFX90A, RDC])
def test_error_that_is_pending_in_a_precompiled_header_is_still_given(project, flags):
    flags = f"{QUICK} {flags} -MD -Iinc"
    warm_up(project, "#define VALUE 1\nvoid host(); inline __host__ __device__ void both() { host(); }", flags=flags)
    assert "#include <a.h>\n" in precompiled(project)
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
    assert reused == (2 if folder == "ABSOLUTE" else 0)


def test_damaged_cache_costs_only_time(project):
    warm_up(project, "#define VALUE 1")
    for pattern in ("*.pch", "*.h", "*"):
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
    assert size() < 10
    assert "HIPCC_PY_CACHE_SIZE" in project.hipcc_error("cache", {"HIPCC_PY_CACHE_SIZE": "plenty"})
