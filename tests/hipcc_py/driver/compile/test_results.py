"""A pass that ran before does not run again, and no change of what it depends on goes unseen."""

import json
import os
import random
import shutil
import sys

import pytest

from hipcc_py.cache.own_files import checksum
from tests.support.cached_compiles import QUICK, compile_once, compile_plainly, last_report, use_tiny_toolchain
from tests.support.sandbox import GFX90A, HIPCC_PY, RDC
from tests.support.splitting import reuse
from tests.support.toolchains import CLANG_15, CLANG_19, CLANG_23, ROCM_7, on_every_toolchain, on_toolchains

FLAGS = f"{QUICK} {GFX90A}"
SOURCE = "KERNEL(k) { int unused; *out = VALUE; } static __device__ int own; int host() { return device_value(own); }"


@pytest.fixture(autouse=True)
def tiny(box):
    use_tiny_toolchain(box)


def cached(box, flags):
    """The result, and how many passes had run before."""
    result, _ = compile_once(box, flags, "a.hip", with_results=True)
    return result, reuse(last_report(box), "passes")[0]


def checked(box, flags):
    expected = compile_plainly(box, flags)
    result, hits = cached(box, flags)
    assert result == expected
    return hits


@on_every_toolchain
@pytest.mark.parametrize("more", ["-g -MD", "-fgpu-rdc -MMD -MP"])
def test_unchanged_source_and_added_gpu(box, more):
    box.write("a.hip", SOURCE)
    flags = f"{FLAGS} -DVALUE=1 {more}"
    first, hits = cached(box, flags)
    assert (hits, "unused" in first.diagnostics) == (0, True)
    assert cached(box, flags) == (first, 2)
    assert "compile for" not in last_report(box)
    assert "link for" not in last_report(box) or box.toolchain.major < 23
    assert checked(box, f"{flags} --offload-arch=gfx906") == 2
    assert checked(box, flags.replace("gfx90a", "gfx906")) == 2


def keeping_size_and_date(box):
    status = (box / "second/value.h").stat()
    box.write("second/value.h", "#define VALUE 2")
    os.utime(box / "second/value.h", ns=(status.st_atime_ns, status.st_mtime_ns))


CHANGES = {
    "edit": keeping_size_and_date,
    "shadow": lambda box: box.write("first/value.h", "#define VALUE 3"),
    "asked-for": lambda box: box.write("second/new.h", ""),
    "no-longer-there": lambda box: (box / "second/old.h").unlink(),
}


@pytest.mark.parametrize("depfile", ["-MD", "-MMD"])
@pytest.mark.parametrize("change", CHANGES)
def test_change_among_system_headers_is_seen(box, change, depfile):
    asks = "#if __has_include(<new.h>)\nint found;\n#endif\n#if !__has_include(<old.h>)\nint gone;\n#endif"
    for name, text in {"value": "#define VALUE 1", "old": "", "asks": asks}.items():
        box.write(f"second/{name}.h", text)
    box.write("a.hip", f"#include <value.h>\n#include <asks.h>\n{SOURCE}")
    flags = f"{FLAGS} -isystem first -isystem second {depfile}"
    before, _ = cached(box, flags)
    assert cached(box, flags)[1] == 2
    CHANGES[change](box)
    assert checked(box, flags) == 0
    assert (box / "a.o").read_bytes() != before.object


@pytest.mark.parametrize("depfile", ["-MD", "-MMD"])
def test_system_header_with_two_names_is_one_file_and_a_new_way_to_it_is_seen(box, depfile):
    """rocPRIM's headers include each other so."""
    box.write("first/config.h", "#pragma once")
    box.write("first/block/scan.h", '#include "../config.h"')
    box.write("second/new/readme", "")
    box.write("second/config.h", "int of_second;")
    box.write("a.hip", "#include <config.h>\n#include <block/scan.h>\n#include <new/../config.h>")
    flags = f"{FLAGS} -isystem first -isystem second {depfile}"
    before, _ = cached(box, flags)
    assert cached(box, flags) == (before, 2)
    (box / "first/new").mkdir()
    assert checked(box, flags) == 0
    assert (box / "a.o").read_bytes() != before.object


ALIAS = "#  define HAS(x) __has_include(x)\n"


@pytest.mark.parametrize(
    ("macros", "question", "flags", "is_written_out"),
    [
        (ALIAS, "HAS(<old.h>)", "", True),
        (ALIAS, 'HAS("old.h")', "", True),
        ("#define HAS_OLD \\\n  __has_include(<old.h>)\n", "HAS_OLD", "", True),
        ("", "HAS_OLD", "'-DHAS_OLD=__has_include(<old.h>)'", True),
        ("#define NAME <old.h>\n", "__has_include(NAME)", "", False),
        (f"{ALIAS}#define NAME <old.h>\n", "HAS(NAME)", "", False),
        (f"{ALIAS}#define FINDS(x) HAS(x)\n", "FINDS(<old.h>)", "", False),
        (f"{ALIAS}#define name old\n", "HAS(<name.h>)", "", False),
        ("#define HAS_OLD __has_include(<name.h>)\n", "HAS_OLD", "-Dname=old", False),
        ("#define FINDS \\\n  __has_include\n", "FINDS(<old.h>)", "", False),
    ],
)
def test_system_header_that_a_macro_asked_for_is_missed_when_it_goes(box, macros, question, flags, is_written_out):
    """-MMD does not list it. A cold compile runs the preprocessor to learn of it only if its name is hidden."""
    box.write("second/old.h", "")
    box.write("second/macros.h", macros)
    box.write("a.hip", f"#include <macros.h>\n#if !{question}\nint gone;\n#endif")
    flags = f"{FLAGS} -isystem second -MMD {flags}"
    before, _ = cached(box, flags)
    assert ("preprocess for" not in last_report(box)) == is_written_out
    assert cached(box, flags)[1] == 2
    (box / "second/old.h").unlink()
    assert checked(box, flags) == 0
    assert (box / "a.o").read_bytes() != before.object


@on_toolchains(CLANG_19)
def test_embedded_file_and_file_of_an_option_count(box):
    box.write("a.hip", '__device__ char data[] = {\n#embed "data"\n};')
    shutil.copytree(box.toolchain.device_libraries, box / "bitcode")
    flags = f"{FLAGS} -w -MMD --rocm-device-lib-path=bitcode"
    for text in ("one", "two"):
        box.write("data", text)
        assert [checked(box, flags), cached(box, flags)[1]] == [0, 2]
    shutil.copy(box / "bitcode/oclc_unsafe_math_on.bc", box / "bitcode/oclc_unsafe_math_off.bc")
    assert checked(box, flags) == 1


@pytest.mark.parametrize("macro", ["__DATE__", "__TIME__", "__TIMESTAMP__"])
def test_source_that_tells_the_time_is_compiled_again(box, macro):
    box.write("a.hip", f"#define JOIN(a, b) a##b\nconst char *when = JOIN({macro[:4]}, {macro[4:]});")
    assert [cached(box, f"{FLAGS} -w")[1] for _ in range(2)] == [0, 0]
    assert "uses __DATE__ or __TIME__" in last_report(box)


def test_header_saved_during_the_compile_is_not_believed(box):
    """The pass has read the old header, and its result is about to be kept."""
    box.write("value.h", "#define VALUE 1")
    box.write("a.hip", f'#include "value.h"\n{SOURCE}')
    script = """
        import sys
        from hipcc_py.driver.compile.passes.results import Results
        from hipcc_py.main import main
        keep = Results.keep
        def save_first(*arguments):
            open("value.h", "w").write("#define VALUE 2\\n")
            return keep(*arguments)
        Results.keep = save_first
        sys.exit(main())"""
    box.write("saving.py", script)
    box.run(f"{sys.executable} saving.py {FLAGS} -c a.hip -o a.o", {"HIPCC_PY_JOBS": "1"})
    assert checked(box, FLAGS) == 0


@on_toolchains(CLANG_15, ROCM_7)
def test_random_edits_never_give_a_stale_result(box):
    draw, hits = random.Random(box.toolchain.name), 0
    places = [f"{folder}{name}.h" for folder in ("", "near/", "system/") for name in "xy"]
    texts = ["#define VALUE 1", "#define VALUE 2", "#if __has_include(<y.h>)\n#define VALUE 3\n#endif", None]
    start = '#if __has_include("x.h")\n#include "x.h"\n#endif\n#ifndef VALUE\n#define VALUE 0\n#endif\n'
    box.write("a.hip", start + SOURCE)
    for _ in range(int(os.environ.get("RANDOM_EDITS", 12))):
        place, text = draw.choice(places), draw.choice(texts)
        box.write(place, text or "")
        if text is None:
            (box / place).unlink()
        hits += checked(box, f"{FLAGS} -Inear -MMD")
    assert hits > 0


@on_toolchains(CLANG_19, ROCM_7)
def test_another_checkout_gets_the_same_bytes_from_the_cache(box):
    box.write("one/inc/value.h", "#define VALUE 1")
    box.write("one/a.hip", "#include <value.h>\nKERNEL(k) { *out = VALUE; } const char *file = __FILE__;")
    shutil.copytree(box / "system", box / "one/system")
    shutil.copytree(box / "one", box / "second one")
    outputs = []
    for folder, cache in (("one", {}), ("second one", {}), ("second one", {"HIPCC_PY_CACHE": "off"})):
        root = box / folder
        words = [*FLAGS.split(), "-g", "-MD", f"-I{root}/inc", f"-ffile-prefix-map={root}=.", "--hipcc-time"]
        report = box.run(["env", "-C", folder, HIPCC_PY, *words, "-c", f"{root}/a.hip"], cache).stderr
        outputs.append(((root / "a.o").read_bytes(), (root / "a.d").read_text(), reuse(report, "passes")[0]))
    assert outputs[0][0] == outputs[1][0]
    assert outputs[1] == (*outputs[2][:2], 2)


@on_toolchains(CLANG_19, CLANG_23)
def test_units_get_different_cuids_unless_the_user_decides(box):
    box.write("a.hip", "static __global__ void k(int *) {} static int launched = (LAUNCH(k), 1);")
    box.write("main.hip", "int main() {}")
    for output in ("one.o", "two.o"):
        box.hipcc(f"{QUICK} {RDC} -c a.hip -o {output}")
    box.hipcc(f"{QUICK} {RDC} main.hip one.o two.o -o prog")
    assert len(box.kernels("prog")["gfx90a"]) == 2
    assert '"-cuid=mine"' in box.hipcc(f"{FLAGS} -cuid=mine -c a.hip -###").stderr
    assert "-cuid=" not in box.hipcc(f"{FLAGS} -fuse-cuid=none -c a.hip -###").stderr


@on_toolchains(CLANG_19)
def test_cache_serves_a_new_install_and_another_user_and_when_read_only(box):
    box.write("a.hip", SOURCE)
    (cache := box.folder.parent / "cache").mkdir()
    cache.chmod(0o777)
    flags = f"{FLAGS} -DVALUE=1"
    first, _ = cached(box, flags)
    assert {path.stat().st_mode & 0o066 for path in cache.rglob("*")} == {0o066}

    for path in (box / "a.hip", *(box / "system").iterdir()):  # other inodes and dates
        shutil.copy(path, box / "copy")
        (box / "copy").replace(path)
    shutil.copytree(cache, restored := box.folder.parent / "restored")
    shutil.rmtree(restored / "v1/tools")
    (restored / "v1/tools").touch()  # so that nothing can be written there, even by root
    box.variables["HIPCC_PY_CACHE"] = str(restored)
    assert cached(box, flags) == (first, 2)


def test_cache_counts_hits_misses_and_reasons(box):
    box.write("a.hip", SOURCE)
    for flags in ("", "", "-fshort-enums"):
        cached(box, f"{FLAGS} -DVALUE=1 {flags}")
    shown = json.loads(box.hipcc("cache --json").stdout)
    passes = next(row for row in shown["kinds"] if row["kind"] == "passes")
    assert (passes["files"], passes["hits"], passes["misses"]) == (2, 2, 2)
    assert [count for reason, count in shown["declined"].items() if "-fshort-enums" in reason] == [2]
    assert "-fshort-enums" in box.hipcc("cache").stdout
    box.hipcc("cache zero")
    assert json.loads(box.hipcc("cache --json").stdout)["declined"] == {}


@on_toolchains(CLANG_19, CLANG_23)
@pytest.mark.parametrize(
    ("flags", "old", "new"), [("", b"text one", b"text two"), ("-fgpu-rdc", b"host one", b"host two")]
)
def test_self_check_sees_a_wrong_result_in_the_cache(box, flags, old, new):
    box.write("a.hip", '__device__ char text[] = "text one"; const char *host = "host one";')
    box.hipcc(f"{FLAGS} {flags} -c a.hip --hipcc-self-check")
    (box / "a.o").unlink()
    for path in (box.folder.parent / "cache").glob("v1/*/*"):
        if old in (data := path.read_bytes()[4:]):
            path.write_bytes(checksum(path.name.rpartition("-")[2], data := data.replace(old, new)) + data)
    said = box.hipcc_error(f"{FLAGS} {flags} -c a.hip --hipcc-self-check")
    assert ("host's code differs" if flags else "variable text is changed on gfx90a") in said


def test_verbose_shows_the_commands_that_ran(box):
    box.write("a.hip", SOURCE)
    first, second = (box.hipcc(f"{FLAGS} -DVALUE=1 -c a.hip -v").stderr for _ in range(2))
    assert (first.count(" -x ir "), first.count(" -disable-llvm-passes ")) == (2, 2)
    assert (second.count(" -cc1 -triple "), second.count(" -E ")) == (2, 2)
