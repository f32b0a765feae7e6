"""What Make, CMake, Meson and their like ask of a compiler."""

import json
import re

import pytest

from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, RDC, TINY, Sandbox
from tests.support.toolchains import CLANG_15, CLANG_19, CLANG_22, REPOSITORY, on_every_toolchain, on_toolchains

TWO_TARGETS = f"{TINY} {GFX90A} --offload-arch=gfx906"


@pytest.fixture(autouse=True)
def sources(box):
    for name in ("host", "gfx90a", "gfx906"):
        box.write(f"{name} only.h", "")
    box.write(
        "k.hip",
        """
        #if defined(__gfx90a__)
        #include "gfx90a only.h"
        #elif defined(__gfx906__)
        #include "gfx906 only.h"
        #else
        #include "host only.h"
        #endif
        KERNEL(k) {}
        int main() { LAUNCH(k); }
        """,
    )


def clang(box: Sandbox, arguments: str) -> None:
    """The toolchain's own clang, told where ROCm is as hipcc-py would tell it."""
    libraries = box.toolchain.device_libraries
    runtime = box.toolchain.build_variables.get("HIP_LIB_PATH", ".")
    paths = f"--rocm-path=/usr --hip-version=5.2.21153 --rocm-device-lib-path={libraries} -L{runtime}"
    box.run(f"{box.toolchain.clang_folder}/clang++ -O3 {paths} {arguments} -lamdhip64")


@on_toolchains(CLANG_15, CLANG_22)
@pytest.mark.parametrize(
    ("flags", "depfile", "target"),
    [
        ("-M", None, "k.o"),
        ("-M -o dep", "dep", "k.o"),
        ("-MM -MP -MF dep -MT all", "dep", "all"),
        ("-MMD -o prog", "prog.d", "prog"),
        ("-c -fgpu-rdc -Wp,-MD,dep", "dep", "k.o"),
    ],
)
def test_one_rule_lists_the_headers_of_every_pass(box, flags, depfile, target):
    before = box.files()
    result = box.hipcc(f"{TWO_TARGETS} {flags} k.hip")
    rule = ((box / depfile).read_text() if depfile else result.stdout).replace("\\\n", "").splitlines()[0]
    assert rule.startswith(f"{target}:")
    assert_mentions(rule, "k.hip", r"host\ only.h", r"gfx90a\ only.h", r"gfx906\ only.h")
    assert box.files() - before - {"k.o", "prog"} == {depfile} - {None}


@on_every_toolchain
def test_device_code_alone_gets_a_depfile(box):
    assert box.hipcc(f"{TWO_TARGETS} --genco -MD -MF dep k.hip -o k.co").stderr == ""
    assert_mentions((box / "dep").read_text(), "k.co:", "gfx90a", "gfx906")


@on_toolchains(CLANG_19, CLANG_22)
def test_new_driver_lists_them_too(box):
    assert_mentions(box.hipcc(f"{TWO_TARGETS} --offload-new-driver -M k.hip").stdout, "host", "gfx90a", "gfx906")


@on_toolchains(CLANG_15, CLANG_22)
def test_compilation_database_has_every_source(box):
    box.write("j.hip", "")
    box.hipcc(f"{TINY} {GFX90A} -MJ entries.json -c k.hip j.hip")
    entries = json.loads(f"[{(box / 'entries.json').read_text().rstrip().removesuffix(',')}]")
    assert {entry["file"] for entry in entries} == {"k.hip", "j.hip"}


@on_toolchains(CLANG_15, CLANG_19)
@pytest.mark.parametrize("flags", [f"{GFX90A} -save-temps", f"{RDC} -save-temps=obj"])
def test_saved_temps_have_clangs_names(box, flags):
    (box / "out").mkdir()
    before = box.files()
    clang(box, f"{TINY} {flags} k.hip -o out/prog")
    theirs = box.files() - before
    for name in theirs:
        (box / name).unlink()
    box.hipcc(f"{TINY} {flags} k.hip -o out/prog")
    # We write no assembly for the fat binary's object, and clang leaves its bundle outside the folder asked for.
    expected = {re.sub(r"^(?=k-hip.*hipfb)", "out/", name) for name in theirs if not name.endswith(".mcin")}
    assert expected <= box.files()
    assert box.launch("out/prog").kernels == ["k"]


@on_toolchains(CLANG_19)
def test_side_outputs_of_a_link_are_named_after_the_program(box):
    box.hipcc(f"{TINY} {GFX90A} -g -gsplit-dwarf k.hip -o prog")
    assert "prog-k.dwo" in box.files()


def test_help_is_short_and_leads_to_clangs(box):
    text = box.hipcc("--help").stdout
    assert len(text.splitlines()) <= 48
    assert_mentions(text, "--device-link", "`hipcc-py -help`")
    assert "OVERVIEW: clang" in box.hipcc("-help").stdout


def test_own_version_comes_after_those_that_builds_look_for(box):
    first, second, *_, last = box.hipcc("--version").stdout.splitlines()
    assert (first.startswith("HIP version: "), "clang version" in second, last.split()[0]) == (True, True, "hipcc-py")


def test_help_needs_no_toolchain(box):
    assert_mentions(box.hipcc("--help", {"HIP_CLANG_PATH": "/nowhere"}).stdout, "--device-link")


def test_every_option_of_our_own_is_documented(box):
    from hipcc_py.driver.options.table import OPTIONS, Role

    manual, summary = (REPOSITORY / "docs" / "options.md").read_text(), box.hipcc("--help").stdout
    ours = [name.rstrip("=") for name, option in OPTIONS.items() if option.role is Role.OURS]
    assert_mentions(manual, *ours)
    assert_mentions(summary, *(name for name in ours if name.startswith("--hipcc")))


def test_unknown_option_of_hipcc_is_a_warning(box):
    assert_mentions(box.hipcc(f"{TINY} {GFX90A} --hipcc-other=1 k.hip -o prog").stderr, "warning", "--hipcc-other")
    assert box.kernels("prog") == {"gfx90a": ["k"]}


@pytest.mark.parametrize("option", ["-parallel-jobs=1", "-parallel-jobs 4"])
def test_parallel_jobs_is_accepted_in_compiles_and_links(box, option):
    assert box.hipcc(f"{TINY} {RDC} {option} -Werror -c k.hip").stderr == ""
    assert box.hipcc(f"{RDC} {option} -Werror k.o -o prog").stderr == ""


@on_every_toolchain
def test_standard_input_reaches_every_pass(box):
    box.hipcc(f"{TWO_TARGETS} -fgpu-rdc -x hip - -o prog", input=(box / "k.hip").read_text())
    assert box.kernels("prog") == {"gfx90a": ["k"], "gfx906": ["k"]}


@on_every_toolchain
def test_openmp_is_for_the_host_alone(box):
    box.write("c.c", "#ifndef _OPENMP\n#error no OpenMP\n#endif")
    box.hipcc(f"{TINY} {RDC} -fopenmp -c k.hip")
    box.hipcc(f"{RDC} -fopenmp -c c.c")
    box.hipcc(f"{RDC} -fopenmp=libgomp k.o c.o -o prog")
    assert box.launch("prog").kernels == ["k"]
    assert b".llvm.offloading" not in (box / "c.o").read_bytes()


@on_every_toolchain
def test_verbose_text_tells_cmake_the_target_folders_and_libraries(box):
    box.write("CMakeHIPCompilerId.hip", "int main() {}")
    assert re.findall(r" -target-cpu (\w+) ", box.hipcc(f"{TINY} -v CMakeHIPCompilerId.hip").stderr)[0] == "off"
    assert "a.out" in box.files()
    box.write("abi.hip", "int main() {}")
    text = box.hipcc(f"{TINY} --cuda-host-only {GFX90A} -v -MD -MF abi.d -x hip -c abi.hip").stderr
    assert_mentions(text, "#include <...> search starts here:", "End of search list.")
    text = box.hipcc("--cuda-host-only -v --hip-link abi.o -o abi").stderr
    (link_line,) = re.findall(r'^ "\S*ld" .*', text, re.MULTILINE)
    assert_mentions(link_line, " -lamdhip64 ", " -lstdc++ ", " -lc ")


@on_toolchains(CLANG_15, CLANG_22)
@pytest.mark.parametrize(
    ("probe", "stream", "words"),
    [
        ("-v -print-targets", "stderr", "Found HIP installation: "),
        ("-print-resource-dir", "stdout", "/clang/"),
        ("-print-libgcc-file-name --rtlib=compiler-rt -unwindlib=libgcc", "stdout", "builtins"),
        ("-print-file-name=libstdc++.modules.json", "stdout", "libstdc++.modules.json"),
        ("-H -E -x c++-header 'host only.h' -o -", "stdout", "host only.h"),
        ("-x c++ -E -dM -", "stdout", "#define __clang__ 1"),
        ("-xc++ -E -v -", "stderr", "End of search list."),
        ("-Wl,--version", "stdout", "GNU ld"),
        ("-v", "stderr", "InstalledDir: "),
    ],
)
def test_probe_is_answered(box, probe, stream, words):
    before = box.files()
    assert_mentions(getattr(box.hipcc(probe, input=""), stream), words)
    assert box.files() == before


@on_toolchains(CLANG_15, CLANG_22)
@pytest.mark.parametrize("arguments", [f"{GFX90A} -c k.hip", "c.c", "-c c.c", "-c s.s", f"{GFX90A} -E k.hip"])
def test_no_added_flag_goes_unused(box, arguments):
    box.write("c.c", "int main(void) { return 0; }")
    box.write("s.s", "")
    tiny = TINY if "k.hip" in arguments else ""
    result = box.hipcc(f"{tiny} -Werror=unused-command-line-argument {arguments}", {"HIPCC_COMPILE_FLAGS_APPEND": ""})
    assert result.stderr == ""
