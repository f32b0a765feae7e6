"""A device link apart from the host link, and inputs that have had one."""

import pytest

from tests.support import fat_binary
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, RDC, TINY, Sandbox
from tests.support.toolchains import CLANG_15, CLANG_19, CLANG_22, on_every_toolchain, on_toolchains


def library(name: str, value: int) -> str:
    return f"""
        __device__ int twice(int);
        __device__ int {name}_value = {value};
        static __global__ void local(int *) {{}}
        KERNEL({name}) {{ *out = twice({name}_value); }}
        void go_{name}() {{ LAUNCH({name}); LAUNCH(local); printf("%d", device_value({name}_value)); }}
    """


def build_objects(box: Sandbox) -> None:
    box.compile(
        f"{RDC} -fPIC",
        a=library("a", 1),
        b=library("b", 2),
        dev="__device__ int calls; __device__ int twice(int x) { return 2 * x + calls; }",
        pure="__device__ int twice(int x) { return 2 * x; }",
        loud="""
            void announce();
            __managed__ int scale = 2;
            __device__ int twice(int x) { return scale * x; }
            __attribute__((constructor)) static void start() { announce(); }
        """,
        announce='void announce() { printf("start "); }',
        spare="__device__ int nowhere(); KERNEL(spare) { *out = nowhere(); }",
        own="""
            void go_a();
            __device__ int twice(int);
            KERNEL(own) { *out = twice(1); }
            int main() { go_a(); LAUNCH(own); }
        """,
    )
    box.write("one.cpp", "void go_a(); int main() { go_a(); }")
    box.write("two.cpp", "void go_a(), go_b(); int main() { go_a(); go_b(); }")
    box.run("g++ -c one.cpp two.cpp")
    box.run("ar rcs libdev.a dev.o")


def gxx(box: Sandbox, arguments: str) -> None:
    folder = box.toolchain.build_variables.get("HIP_LIB_PATH", ".")
    assert box.run(f"g++ {arguments} -L{folder} -lamdhip64 -Wl,--allow-shlib-undefined").stderr == ""


def launched(box: Sandbox) -> tuple[list[str], str]:
    kernels, stdout = box.launch("prog")
    return [name.replace("_ZL5localPi", "local").partition(".")[0] for name in kernels], stdout


@on_every_toolchain
@pytest.mark.parametrize("order", ["one.o liball.a dlink.o", "dlink.o one.o liball.a"])
def test_object_carries_what_device_only_members_need(box, prebuilt, order):
    prebuilt(build_objects)
    box.run("ar rcs liball.a announce.o loud.o spare.o a.o")
    box.hipcc("--device-link one.o liball.a -o dlink.o")
    gxx(box, f"{order} -o prog")
    assert launched(box) == (["a", "local"], "start 1")


@on_toolchains(CLANG_15, CLANG_19)
@pytest.mark.parametrize("kind", ["static", "shared", "loose", "emit-static-lib"])
def test_two_libraries_share_a_program(box, prebuilt, kind):
    prebuilt(build_objects)
    for name in "ab":
        if kind == "emit-static-lib":
            box.hipcc(f"--emit-static-lib -fgpu-rdc {name}.o libdev.a -o lib{name}.a")
            continue
        box.hipcc(f"--device-link {name}.o libdev.a -o {name}-dlink.o")
        if kind == "shared":
            gxx(box, f"-shared {name}.o {name}-dlink.o -o lib{name}.so")
        elif kind == "static":
            box.run(f"ar rcs lib{name}.a {name}.o {name}-dlink.o")
    inputs = "two.o " + ("a.o a-dlink.o b.o b-dlink.o" if kind == "loose" else "-L. -la -lb -Wl,-rpath,.")
    gxx(box, f"{inputs} -o prog")
    assert launched(box) == (["a", "local", "b", "local"], "12")
    box.hipcc(f"{inputs} -o prog")
    assert launched(box) == (["a", "local", "b", "local"], "12")
    assert len(fat_binary.entries(box / "prog")) == (0 if kind == "shared" else 2)


@on_toolchains(CLANG_15, CLANG_19)
def test_final_link_may_take_a_carried_member_too(box, prebuilt):
    prebuilt(build_objects)
    box.compile(
        RDC,
        counted="""
            __device__ int calls = 7;
            __device__ int twice(int x) { return 2 * x + calls; }
            void go_b() { printf("%d", device_value(calls)); }
        """,
    )
    box.run("ar rcs libcounted.a counted.o")
    box.hipcc("--device-link a.o libcounted.a -o dlink.o")
    gxx(box, "two.o a.o libcounted.a dlink.o -o prog")
    assert launched(box) == (["a", "local"], "17")


@on_every_toolchain
def test_archive_alone_is_linked_for_whatever_a_program_may_ask(box, prebuilt):
    prebuilt(build_objects)
    box.run("ar rcs libab.a a.o b.o dev.o")
    box.hipcc("--device-link libab.a")
    gxx(box, "two.o libab.a a_dlink.o -o prog")
    assert launched(box) == (["a", "local", "b", "local"], "12")


@on_every_toolchain
def test_linked_unit_is_left_alone_and_the_rest_is_linked(box, prebuilt):
    prebuilt(build_objects)
    box.hipcc("--device-link a.o pure.o -o dlink.o")
    box.hipcc("own.o a.o pure.o dlink.o -o prog")
    assert launched(box) == (["a", "local", "own"], "1")
    assert [name for name in box.kernels("prog")["gfx90a"] if "local" not in name] == ["a", "own"]


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_linked_library_serves_a_program_with_device_code_of_its_own(box, prebuilt, linker):
    prebuilt(build_objects)
    box.hipcc("--emit-static-lib -fgpu-rdc a.o dev.o -o liba.a")
    box.hipcc(f"-fuse-ld={linker} own.o pure.o liba.a -o prog")
    assert launched(box) == (["a", "local", "own"], "1")


@on_toolchains(CLANG_19, CLANG_22)
def test_static_libraries_of_the_new_driver_share_a_program(box, prebuilt):
    prebuilt(build_objects)
    for name in "ab":
        box.hipcc(f"{TINY} {RDC} --offload-new-driver -fPIC --emit-static-lib {name}.hip pure.o -o lib{name}.a")
    gxx(box, "two.o liba.a libb.a -o prog")
    assert launched(box) == (["a", "local", "b", "local"], "12")


@on_every_toolchain
@pytest.mark.parametrize("edit", ["kernel-added", "body", "body-and-flags", "member"])
def test_stale_object_is_an_error(box, edit):
    main = "__device__ int f(); KERNEL(k) { *out = f() + 1; } int main() {}"
    box.compile(RDC, main=main, dev="__device__ int f() { return 1; }")
    box.run("ar rcs libdev.a dev.o")
    box.hipcc("--device-link main.o libdev.a -o dlink.o")
    box.compile(RDC, main=f"{main} int only_the_host_is_edited;")
    assert box.hipcc("main.o libdev.a dlink.o -o fresh").stderr == ""
    if edit == "member":
        box.compile(RDC, dev="__device__ int f() { return 2; }")
        box.run("ar rcs libdev.a dev.o")
    else:
        edited = f"{main} KERNEL(added) {{}}" if edit == "kernel-added" else main.replace("+ 1", "+ 2")
        box.compile(f"{RDC} -DMORE" if edit == "body-and-flags" else RDC, main=edited)
    said = box.hipcc_error("main.o libdev.a dlink.o -o prog")
    assert_mentions(said, "libdev.a(dev.o)" if edit == "member" else "main.o", "dlink.o", "Repeat that device link")


@on_toolchains(CLANG_15, CLANG_19)
def test_another_source_of_the_same_name_is_not_stale(box, prebuilt):
    prebuilt(build_objects)
    box.hipcc("--emit-static-lib -fgpu-rdc a.o libdev.a -o liba.a")
    box.compile(RDC, dev="KERNEL(namesake) {}")
    assert box.hipcc("one.o dev.o liba.a -o prog").stderr == ""


@on_toolchains(CLANG_19)
def test_variable_in_two_device_links_is_named(box, prebuilt):
    prebuilt(build_objects)
    for name in "ab":
        box.hipcc(f"--emit-static-lib -fgpu-rdc {name}.o libdev.a -o lib{name}.a")
    said = box.hipcc("two.o liba.a libb.a -o prog").stderr
    assert_mentions(said, "warning", "calls, in liba.a(hip-fatbin.o) and libb.a(hip-fatbin.o)")
    assert "a_value" not in said


@pytest.mark.parametrize("shared", [False, True])
def test_debians_hipcc_links_our_objects(box, prebuilt, shared):
    prebuilt(build_objects)
    if shared:
        box.debian_hipcc(f"{RDC} -shared a.o b.o dev.o -o libab.so")
        box.run("g++ two.o ./libab.so -o prog")
    else:
        box.debian_hipcc(f"{RDC} two.o a.o b.o dev.o -o prog")
    assert launched(box) == (["a", "local", "b", "local"], "12")


def test_objects_of_debians_hipcc_get_one_device_link(box, prebuilt):
    prebuilt(build_objects)
    box.debian_hipcc(f"{TINY} {RDC} -c a.hip b.hip")
    box.hipcc("--device-link a.o pure.o -o dlink.o")
    gxx(box, "one.o a.o dlink.o -o prog")
    assert launched(box) == (["a", "local"], "1")
    if "15" in box.toolchain.clang_folder.parent.name:
        assert_mentions(box.hipcc_error("two.o a.o b.o pure.o dlink.o -o other"), "dlink.o", "b.o")


@on_toolchains(CLANG_15, CLANG_19)
@pytest.mark.parametrize("flags", ["--cuda-host-only", "-fgpu-rdc"])
@pytest.mark.parametrize("section", [".hip_fatbin", ".rodata"])
def test_fat_binary_defined_in_assembly(box, flags, section):
    box.compile(f"{GFX90A} {flags}", main="KERNEL(k) {} int main() { LAUNCH(k); }")
    box.hipcc(f"{TINY} {GFX90A} --offload-arch=gfx906 --genco main.hip -o by-hand.co")
    wanted = [word for word in box.run("nm -u main.o").stdout.split() if word.startswith("__hip_fatbin")]
    name = wanted[0] if flags == "-fgpu-rdc" else "__hip_fatbin"
    box.write(
        "fat.s",
        f"""
        .section {section},"a",@progbits
        .p2align 12
        .globl {name}
        {name}: .incbin "by-hand.co"
        .section .note.GNU-stack,"",@progbits
        """,
    )
    box.hipcc("main.o fat.s -o prog")
    assert box.launch("prog", "gfx906").kernels == ["k"]


@on_every_toolchain
def test_device_only_link_makes_a_bundle(box, prebuilt):
    prebuilt(build_objects)
    box.write("k.hip", "__device__ int twice(int); KERNEL(k) { *out = twice(1); }")
    box.run("ar rcs libmore.a spare.o pure.o")
    box.hipcc(f"{TINY} {RDC} --genco k.hip -L. -lmore -o k.co")
    assert (box / "k.co").read_bytes().startswith(fat_binary.PLAIN_MAGIC)
    assert box.kernels("k.co") == {"gfx90a": ["k"]}
    box.hipcc(f"{TINY} {RDC} --genco --no-gpu-bundle-output k.hip pure.o -o k.hsaco")
    assert list(fat_binary.Entry("", (box / "k.hsaco").read_bytes()).instructions()) == ["k"]


def test_nothing_to_link_gives_an_empty_object(box):
    box.compile(GFX90A, main="KERNEL(k) {} int main() { LAUNCH(k); }")
    box.hipcc("--device-link main.o -o dlink.o")
    gxx(box, "main.o dlink.o -o prog")
    assert box.launch("prog").kernels == ["k"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [("a.hip", ["a.hip", "-c"]), ("a.o -o out.o", ["twice(int)"]), ("a.o pure.o -o a.o", ["a.o", "input"])],
)
def test_bad_device_link_writes_nothing(box, prebuilt, arguments, words):
    prebuilt(build_objects)
    assert_mentions(box.hipcc_error(f"--device-link {arguments}"), *words)
