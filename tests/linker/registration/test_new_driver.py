"""Objects of the new offload driver, which have records in place of a constructor."""

import pytest
from elftools.elf.elffile import ELFFile

from hipcc_py import bundler
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, RDC, TINY, Sandbox
from tests.support.toolchains import CLANG_19, CLANG_22, on_toolchains

pytestmark = on_toolchains(CLANG_19, CLANG_22)

NEW = f"{RDC} --offload-new-driver -fPIC"
SOURCES = {
    "main": """
        extern __managed__ int shared;
        void go();
        template <class T> __global__ void both(T *) {}
        KERNEL(first) { *out = shared; }
        int main() { LAUNCH(first); both<int><<<1, 1>>>(nullptr); go(); printf(" %d", shared); }
    """,
    "kern": """
        __device__ int twice(int);
        __device__ int plain = 1;
        __constant__ int fixed = 2;
        __managed__ int shared = 3;
        static __global__ void hidden(int *) {}
        template <class T> __global__ void both(T *) {}
        KERNEL(second) { *out = twice(plain + fixed); }
        void go() {
          LAUNCH(second); LAUNCH(hidden); both<int><<<1, 1>>>(nullptr);
          printf("%d %d", device_value(plain), device_value(fixed));
        }
    """,
    "dev": "__device__ int twice(int x) { return 2 * x; }",
    "spare": "__device__ int nowhere(); KERNEL(spare) { *out = nowhere(); }",
}


def build_objects(box: Sandbox) -> None:
    for prefix, flags in {"": NEW, "old_": f"{RDC} -fPIC", "lto_": f"{NEW} -flto"}.items():
        box.compile(flags, **{prefix + name: source for name, source in SOURCES.items()})
        members = [f"{prefix}{name}.o" for name in ("dev", "spare", "kern")]
        box.run([str(box.toolchain.clang_folder / "llvm-ar"), "rcs", f"lib{prefix}k.a", *members])


def assert_whole_program_runs(box: Sandbox) -> None:
    launch = box.launch("prog")
    names = [name.partition(".")[0] for name in launch.kernels]
    assert names == ["first", "_Z4bothIiEvPT_", "second", "_ZL6hiddenPi", "_Z4bothIiEvPT_"]
    assert launch.stdout == "1 2 3"


@pytest.mark.parametrize(
    "inputs",
    [
        "main.o kern.o dev.o",
        f"{NEW} --hip-link main.o -L. -lk -Wl,--gc-sections",
        "--offload-link main.o libk.a -fuse-ld=lld -Wl,--gc-sections",
        "old_main.o libk.a -fuse-ld=gold",
        "main.o libold_k.a",
        "lto_main.o liblto_k.a",
        "-flto lto_main.o liblto_k.a -fuse-ld=gold",
        "-flto old_main.o liblto_k.a -fuse-ld=lld",
    ],
    ids=["objects", "archive", "linker-wrapper", "old-main", "old-library", "lto", "lto-gold", "lto-mixed"],
)
def test_kernels_and_variables_are_registered(box, prebuilt, inputs):
    prebuilt(build_objects)
    result = box.hipcc(f"{inputs} -o prog")
    assert result.stdout + result.stderr == ""
    assert len(box.kernels("prog")["gfx90a"]) == 4
    assert_whole_program_runs(box)
    with open(box / "prog", "rb") as file:
        assert {"hip_offloading_entries", "llvm_offload_entries"} & {s.name for s in ELFFile(file).iter_sections()}


@pytest.mark.parametrize("step", ["--device-link main.o libk.a", "-r -fgpu-rdc main.o libk.a"])
def test_another_compiler_finishes_the_link(box, prebuilt, step):
    prebuilt(build_objects)
    box.hipcc(f"{step} -o part.o")
    inputs = "part.o" if step.startswith("-r") else "main.o libk.a part.o"
    box.run(f"g++ {inputs} -L{box.toolchain.build_variables['HIP_LIB_PATH']} -lamdhip64 -o prog")
    assert_whole_program_runs(box)


def test_shared_library_and_program_register_before_constructors_run(box):
    box.compile(
        NEW,
        library="KERNEL(inner) {} void go() { LAUNCH(inner); }",
        main="void go(); KERNEL(outer) {} struct Early { Early() { go(); LAUNCH(outer); } } early; int main() {}",
    )
    box.hipcc("-shared library.o -o libinner.so")
    box.hipcc("main.o ./libinner.so -o prog")
    assert box.launch("prog").kernels == ["inner", "outer"]


@pytest.mark.parametrize("flags", [NEW, f"{GFX90A} --offload-new-driver"], ids=["rdc", "no-rdc"])
def test_compile_and_link_in_one_call(box, flags):
    box.write(
        "main.hip",
        """
        static __managed__ int local = 5;
        int read() { return local; }
        KERNEL(k) { ++local; }
        int main() { LAUNCH(k); printf("%d", read()); }
        """,
    )
    box.hipcc(f"{TINY} {flags} --offload-arch=gfx1030 main.hip -o prog")
    assert box.kernels("prog") == {"gfx90a": ["k"], "gfx1030": ["k"]}
    assert box.launch("prog") == (["k"], "5")


def test_host_only_object_is_an_error(box):
    box.compile(f"{NEW} --cuda-host-only", main="KERNEL(k) {} int main() { LAUNCH(k); }")
    assert_mentions(box.hipcc_error("main.o -o prog"), "main.o", "--cuda-host-only")


def test_inspect_sees_the_kernels_in_an_lto_object(box, prebuilt):
    prebuilt(build_objects)
    kernels = [sorted(each.name for each in bundler.list_kernels(box / name)) for name in ("main.o", "lto_main.o")]
    assert kernels == [["first", "void both<int>(int*)"]] * 2


@pytest.mark.parametrize("then", ["true", "strip --strip-unneeded kern.o"])
def test_records_whose_symbols_were_hidden_are_refused(box, prebuilt, then):
    prebuilt(build_objects)
    box.run("objcopy --keep-global-symbol=_Z2gov kern.o")
    box.run(then)
    assert_mentions(box.hipcc_error("main.o kern.o dev.o -o prog"), "kern.o: second", ".offloading.entry.*")


def test_lto_archive_under_mold(box, prebuilt):
    prebuilt(build_objects)
    box.hipcc("-flto -fuse-ld=mold lto_main.o liblto_k.a -o prog")
    assert {"first", "second"} <= set(box.kernels("prog")["gfx90a"]) and "second" in box.launch("prog").kernels


def test_lto_object_that_is_cut_or_has_no_device_code_is_named(box, prebuilt):
    prebuilt(build_objects)
    (box / "cut.o").write_bytes((box / "lto_main.o").read_bytes()[:2000])
    assert "hipcc-py: error: cut.o" in box.hipcc_error("-flto cut.o -o prog")
    box.compile(f"{NEW} -flto --cuda-host-only", host_only="KERNEL(no_code) {}")
    assert_mentions(box.hipcc_error("-flto lto_main.o liblto_k.a host_only.o -o prog"), "host_only.o", "no_code")
