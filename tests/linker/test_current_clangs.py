"""What the new offload driver of clang 23 and 24 does in its own way. Most link tests run on them too."""

import json
import re

import pytest

from hipcc_py import bundler
from hipcc_py.bundler.gpu.processors import PROCESSORS
from tests.support import fat_binary
from tests.support.machine_code import profile
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, HIPCC_PY, RDC, TINY
from tests.support.splitting import link_split, reuse
from tests.support.toolchains import CLANG_23, CLANG_24, ROCM_7, on_current_toolchains, on_toolchains

on_new_driver = on_toolchains(CLANG_23, CLANG_24)
MAIN = "__device__ int twice(int); KERNEL(first) { *out = twice(*out); } void go(); int main() { LAUNCH(first); go(); }"
KERN = "__device__ int twice(int); KERNEL(second) { *out = twice(2); } void go() { LAUNCH(second); }"
DEV = "__device__ int twice(int x) { return 2 * x; }"


def build_units(box):
    box.compile(f"{RDC} -fPIC", main=MAIN, kern=KERN, dev=DEV)
    box.run("ar rcs libk.a kern.o dev.o")


@on_new_driver
@pytest.mark.parametrize(
    ("link", "finish"),
    [
        ("--device-link main.o libk.a -o part.o", "main.o libk.a part.o"),
        ("-r -fgpu-rdc main.o libk.a -o part.o", "part.o"),
        ("--emit-static-lib -fgpu-rdc main.o kern.o dev.o -o all.a", "all.a"),
    ],
    ids=["device-link", "relocatable", "static-library"],
)
def test_another_compiler_finishes_the_link(box, prebuilt, link, finish):
    prebuilt(build_units)
    box.hipcc(link)
    box.run(f"g++ {finish} -lamdhip64 -o prog")
    assert box.launch("prog").kernels == ["first", "second"]


@on_new_driver
def test_module_is_narrowed_in_its_entry_header_and_note(box, prebuilt):
    prebuilt(build_units)
    box.hipcc(f"--genco {RDC}:xnack- kern.o dev.o -o module.co")
    assert box.kernels("module.co") == {"gfx90a:xnack-": ["second"]}


@on_new_driver
def test_objects_of_clang_22_join_a_compressed_link(box):
    box.compile(RDC, main=MAIN)
    box.variables["HIP_CLANG_PATH"] = str(ROCM_7.clang_folder)
    box.compile(RDC, kern=KERN, dev=DEV)
    box.run("ar rcs libk.a kern.o dev.o")
    box.hipcc("--offload-compress main.o libk.a -o prog", box.toolchain.build_variables)
    assert fat_binary.bundles(box / "prog").startswith(fat_binary.COMPRESSED_MAGIC)
    assert box.launch("prog").kernels == ["first", "second"]


@on_current_toolchains
def test_split_link_is_cached_and_equals_the_whole_program(box, prebuilt):
    prebuilt(build_units)
    box.variables["HIPCC_PY_CACHE"] = str(box.folder.parent / "cache")
    assert reuse(link_split(box, "main.o libk.a -o split"), "partitions")[1] > 1
    box.hipcc("--hipcc-link=whole main.o libk.a -o whole")
    assert profile(box / "split") == profile(box / "whole")
    assert reuse(link_split(box, "main.o libk.a -o again"), "device links") == (1, 1)


@on_new_driver
def test_each_target_is_generated_by_a_job_of_its_own(box):
    box.write("k.hip", "KERNEL(k) { *out = 1; }")
    report = box.hipcc(f"{TINY} --offload-arch=gfx90a:xnack-,gfx1030 -c k.hip --hipcc-time").stderr
    assert_mentions(report, "link for gfx90a:xnack-", "link for gfx1030")
    assert box.kernels("k.o") == {"gfx1030": ["k"], "gfx90a:xnack-": ["k"]}


@on_new_driver
def test_ccache_sees_an_edit_of_device_code(box):
    objects = []
    for value in (1, 2):
        box.write("k.hip", f"KERNEL(k) {{\n#ifdef __HIP_DEVICE_COMPILE__\n*out = {value};\n#endif\n}}")
        box.run(f"ccache {HIPCC_PY} {TINY} {GFX90A} -c k.hip -o k.o")
        objects.append(fat_binary.instructions(box / "k.o"))
    assert objects[0] != objects[1]


@on_new_driver
@pytest.mark.parametrize("flag", ["", "--offload-compress"])
def test_clangs_own_objects_are_read(box, flag):
    box.write("k.hip", "KERNEL(k) { *out = 1; }")
    clang = box.toolchain.clang_folder / "clang++"
    box.run(f"{clang} {TINY} -nogpulib -fgpu-rdc --offload-arch=gfx90a:xnack-,gfx1030 {flag} -O2 -c k.hip")
    listed = {(kernel.target, kernel.name) for kernel in bundler.list_kernels(box / "k.o")}
    assert listed == {("gfx90a:xnack-", "k"), ("gfx1030", "k")}
    assert not bundler.check_path(box / "k.o").findings
    box.hipcc("extract k.o -o out")
    for path in (box / "out").iterdir():  # bare bitcode says its target by its triple and module flags
        assert bundler.summarize(path)[0].targets[0].target in ("gfx90a:xnack-", "gfx1030")
    box.hipcc("diff k.o k.o")


@on_toolchains(CLANG_24)
def test_later_format_is_called_newer(box):
    box.compile(RDC, k="KERNEL(k) {}")
    data = (box / "k.o").read_bytes()
    (box / "k.o").write_bytes(data.replace(b"\x10\xff\x10\xad\x03", b"\x10\xff\x10\xad\x09"))
    report = json.loads(box.hipcc("check k.o --json", check=False).stdout)
    assert re.findall(r"'kind': '([\w-]+)'", str(report)) == ["newer-format"]
    assert_mentions(box.hipcc_error("k.o -shared -o k.so"), "k.o", "newer", "upgrade")


@on_toolchains(CLANG_24)
def test_every_processor_of_the_newest_clang_is_known(box):
    clang = f"{box.toolchain.clang_folder / 'clang'} --target=amdgcn-amd-amdhsa -nogpulib"
    names = re.findall(r"(?m)^\s+(gfx[\w-]+)", box.run(f"{clang} --print-supported-cpus").stderr)
    assert len(names) > 50
    assert not set(names) - set(PROCESSORS)
    box.write("empty.s", "")
    for name in names:
        box.run(f"{clang} -mcpu={name} -c empty.s")
        flags = int.from_bytes((box / "empty.o").read_bytes()[48:52], "little")
        assert flags & 0xFF == PROCESSORS[name].mach, name
        features = [feature for feature, shift in (("sramecc", 10), ("xnack", 8)) if flags >> shift & 3]
        assert set(features) <= set(PROCESSORS[name].features), name
