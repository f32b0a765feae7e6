"""`check --load`: on the real runtimes, and on a stand-in for the failures that they do not show on demand."""

import os
import stat
import zipfile

import pytest

from hipcc_py.bundler.check.verdict import check_path
from hipcc_py.loading import runtime
from hipcc_py.loading.load_check import load_path
from tests.support.messages import assert_mentions
from tests.support.reports import ID, SAMPLES, bundle_of, run, run_json, two_units
from tests.support.sandbox import GFX90A, RDC, TINY, Sandbox
from tests.support.toolchains import CLANG_15, CLANG_19, ROCM_7, on_toolchains
from tests.support.unloadable import with_unknown_relocation

MI250X = "gfx90a:sramecc+:xnack-"
STAND_IN = """
    #include <stdio.h>
    #include <string.h>
    #include <unistd.h>
    static int loads;
    int hipGetDeviceCount(int *count) { return 0; }
    int hipGetDeviceProperties(char *properties) { strcpy(properties, "gfx90a:sramecc+:xnack-"); return 0; }
    const char *hipGetErrorName(int error) { return "hipErrorNotFound"; }
    int hipModuleLoadData(void) { loads++; LOAD; return 0; }
    int hipModuleGetFunction(void *found, void *module, char *name) { return !strcmp(name, "second"); }
    int hipModuleGetGlobal(void *found, void *size, void *module, char *name) { return !strcmp(name, "counter"); }
    int hipModuleUnload(void) { return 0; }"""


@pytest.fixture(autouse=True)
def _built(box, prebuilt):
    prebuilt(two_units)
    box.share_temporary_folder()


def stand_in(box: Sandbox, on_load: str) -> dict[str, str]:
    box.write("fake/runtime.c", STAND_IN.replace("LOAD", on_load))
    box.run("cc -shared -fPIC fake/runtime.c -o fake/libamdhip64.so")
    return {"HIP_LIB_PATH": str(box / "fake")}


def findings(report: dict) -> list[tuple]:
    return [(each["file"], each["kind"], each["bundles"]) for each in report["paths"][0]["findings"]]


@on_toolchains(CLANG_15, CLANG_19, ROCM_7)
def test_each_target_is_loaded_whatever_the_user_set_for_real_gpus(box):
    box.variables |= {"HIP_VISIBLE_DEVICES": "3", "HSA_OVERRIDE_GFX_VERSION": "9.0.0", "HSA_XNACK": "1"}
    loaded = run_json(box, "check prog --load")["loaded"]["prog"]
    assert (loaded["gpus"], loaded["code_objects"], loaded["kernels"]) == ([MI250X, "gfx1030"], 4, 4)
    assert loaded["variables"] >= 2


@on_toolchains(CLANG_19, ROCM_7)
def test_a_refusal_that_no_table_knows(box):
    with_unknown_relocation(box, "bad.co")
    good, bad = ((box / name).read_bytes() for name in ("gfx90a.co", "bad.co"))
    with zipfile.ZipFile(box / "k.whl", "w") as wheel:
        wheel.writestr("k/a.hipfb", bundle_of({f"{ID}gfx90a": bad}))
        wheel.writestr("k/b.hipfb", bundle_of({f"{ID}gfx90a": good}))
        wheel.write(box / "gfx1030.co", "k/another_gpu.co")
    run(box, "check k.whl --gpu gfx90a")
    report = run_json(box, "check k.whl --gpu gfx90a --load", 1)
    assert findings(report) == [("k.whl(k/a.hipfb)", "refused", [0])]
    assert "hipErrorNoBinaryForGpu (209)" in report["paths"][0]["findings"][0]["cause"]
    assert report["loaded"]["k.whl"]["code_objects"] == 1
    (box / "known.json").write_text(run(box, "check k.whl --load --json", 1).stdout)
    for leniency in ("--baseline known.json", "--ignore refused", "--exclude a.hipfb"):
        run(box, f"check k.whl --load {leniency}")


def test_a_crash_has_the_runtimes_words_for_each_bundle(box):
    shown = run(box, "check prog --load --gpu gfx906", 1).stdout
    assert_mentions(shown, "in bundles 0, 1: the runtime crashes on it: Aborted", "Unable to find code object")


def test_no_host_code_is_run(box):
    box.write("mark.c", '#include <stdio.h>\n__attribute__((constructor)) void mark(void) { fopen("ran", "w"); }')
    box.run("cc -shared -fPIC mark.c -o libamdhip64.so.5")
    box.run("cc -shared -fPIC mark.c second.o -L. -l:libamdhip64.so.5 -Wl,-rpath,$ORIGIN -o libk.so")
    assert "loaded 1 code object" in run(box, "check libk.so --load --gpu gfx90a").stdout
    assert "ran" not in box.files()


@on_toolchains(ROCM_7)
def test_each_form_of_device_code(box):
    box.write("k.hip", "__managed__ int shared; KERNEL(k) { *out = shared; }")
    box.hipcc(f"{TINY} {GFX90A} -c k.hip -flto -o lto.o")
    targets = "--offload-arch=gfx9-generic,gfx908:xnack+,gfx908:xnack-"
    box.hipcc(f"{TINY} {targets} --offload-compress -c k.hip -o modes.o")
    box.run("ar rcs libk.a first.o lto.o")
    loaded = run_json(box, "check libk.a modes.o gfx1030.co --load")["loaded"]
    assert [each["code_objects"] for each in loaded.values()] == [3, 3, 1]
    assert loaded["modes.o"]["gpus"][0] == "gfx900:xnack-"
    assert len(run_json(box, "check modes.o --load --gpu gfx908")["loaded"]["modes.o"]["gpus"]) == 2


@on_toolchains(ROCM_7)
def test_a_runtime_without_kpack(box):
    (box / "tree/bin").mkdir(parents=True)
    box.hipcc("-pie first.o second.o -o pie")
    run(box, "repair pie --kpack tree/.kpack -o tree/bin/prog")
    assert "does not read kpack" in run(box, "check tree/bin/prog --load --gpu gfx90a", 1).stdout
    assert "loaded 4 code objects" in run(box, "check tree/.kpack --load").stdout


@on_toolchains(ROCM_7)
def test_a_public_library(box):
    library = SAMPLES / "bitsandbytes/libbitsandbytes_rocm72.so"
    assert run_json(box, f"check {library} --load --gpu gfx1100")["loaded"][str(library)]["kernels"] > 100


def test_unlinked_code_is_not_ok_by_itself(box):
    box.compile(RDC, rdc="KERNEL(k) {}")
    assert "error: this device code is not linked yet" in run(box, "check rdc.o --load", 1).stdout
    box.run("ar rcs libk.a rdc.o second.o")
    assert "warning: this device code is not linked yet" in run(box, "check libk.a --load").stdout


def test_each_kernel_and_variable_is_asked_for(box):
    shown = run(box, "check prog --load --gpu gfx90a", 1, env=stand_in(box, "")).stdout
    assert_mentions(
        shown, "bundle 0: the runtime does not find variable counter", "1: the runtime does not find kernel"
    )


def test_a_crash_is_not_blamed_on_the_bundle_after_a_refused_one(box):
    box.variables |= stand_in(box, "if (loads == 2) __builtin_trap(); return 1")
    assert findings(run_json(box, "check prog --load --gpu gfx90a", 1)) == [("prog", "refused", [0, 1])]


def test_a_hang_is_cut_off(box, monkeypatch):
    record = box / "process"
    stand_in(box, f'FILE *f = fopen("{record}", "w"); fprintf(f, "%d", getpid()); fclose(f); for (;;) pause()')
    monkeypatch.setenv("HIP_LIB_PATH", str(box / "fake"))
    monkeypatch.setattr(runtime, "PATIENCE_SECONDS", 1)
    _, (found,) = load_path(check_path(box / "gfx90a.co"), [], [])
    assert (found.kind, found.cause) == ("crashed", "the runtime hangs on it: no answer in 1 s")
    assert not os.path.exists(f"/proc/{record.read_text()}")


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"HIP_LIB_PATH": "/nowhere"}, "HIP_LIB_PATH=/nowhere holds no HIP runtime"),
        ({"ROCM_PATH": "/nowhere"}, "ROCM_PATH=/nowhere holds no HIP runtime"),
        ({"CC": "false"}, "the C compiler false cannot build"),
    ],
)
def test_a_missing_runtime_or_compiler_is_not_ok(box, variables, words):
    box.variables["TMPDIR"] = str(box.temporary_folder)
    assert_mentions(run(box, "check prog --load", 1, env=variables).stdout, words, "[not-loaded]")


def test_a_gpu_that_cannot_be_pretended_is_not_ok(box):
    box.compile("--offload-arch=gfx909 --offload-arch=gfx803 -nogpulib", k="KERNEL(k) {}")
    shown = run(box, "check k.o --load", 1).stdout
    assert_mentions(shown, "gfx909:xnack- cannot be pretended", "Unsupported HSA device", "on pretend gfx803")


def test_the_library_is_kept_where_only_the_user_can_write(box):
    (temporary := box / "with: space").mkdir()
    box.variables["TMPDIR"] = str(temporary)
    run(box, "check gfx90a.co --load")
    (folder,) = temporary.iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    run(box, "check gfx90a.co --load", env={"CC": "false"})
    folder.chmod(0o777)
    assert "cannot build" in run(box, "check gfx90a.co --load", 1, env={"CC": "false"}).stdout
