"""Labels, notes and symbol tables: what is mended, and what is refused as unsafe. COMGR and the runtime judge."""

import struct

import pytest

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.offload.bundle import Entry, write_bundle
from hipcc_py.bundler.repair import RepairError, apply_repair, plan_repair
from tests.support import fat_binary
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, TINY, Sandbox
from tests.support.toolchains import CLANG_19, on_toolchains

pytestmark = on_toolchains(CLANG_19)

ID = "hipv4-amdgcn-amd-amdhsa--"
ANY, OFF, ON = "gfx90a", "gfx90a:xnack-", "gfx90a:xnack+"
FLAGS, ABI_VERSION = 48, 8  # offsets in the ELF header
LOADER = """
    extern "C" int hipModuleLoad(void **, const char *), hipModuleGetFunction(void **, void *, const char *);
    extern "C" int hipModuleLaunchKernel(void *, int, int, int, int, int, int, int, void *, void **, void **);
    extern "C" int hipInit(int), hipDeviceSynchronize();
    int main() {
      void *module, *kernel, *out = nullptr, *arguments[] = {&out};
      return hipInit(0) || hipModuleLoad(&module, "fixed") || hipModuleGetFunction(&kernel, module, "k") ||
             hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr) || hipDeviceSynchronize();
    }
"""


def code_objects(box: Sandbox) -> None:
    box.write("k.hip", "KERNEL(k) { *out = 1; }")
    box.write("data.hip", "__device__ int variable = 1;")
    for name, source, target in [*((each, "k", each) for each in (ANY, OFF, ON, "gfx908")), ("data", "data", ANY)]:
        box.hipcc(f"{TINY} --genco --offload-arch={target} {source}.hip -o bundle")
        (box / name).write_bytes(fat_binary.entries(box / "bundle")[0].image)
    box.write("loader.cpp", LOADER)
    box.run("c++ -c loader.cpp")
    box.hipcc("loader.o -o loader")


@pytest.fixture(autouse=True)
def _inputs(prebuilt):
    prebuilt(code_objects)


def repaired(box: Sandbox, *entries: tuple[str, bytes], **options: object) -> list[str]:
    """Repairs a bundle of these entries into `fixed`, and returns the actions taken."""
    chunks = write_bundle([Entry(name, memoryview(image)) for name, image in entries])
    (box / "broken").write_bytes(b"".join(chunks))
    plan = plan_repair(box / "broken", **options)
    apply_repair(plan, box / "fixed")
    assert plan_repair(box / "fixed").changes == []
    return [change.edit.action for change in plan.changes]


def image(box: Sandbox, name: str, flags_of: str | None = None) -> bytes:
    data = bytearray((box / name).read_bytes())
    if flags_of:
        data[FLAGS : FLAGS + 4] = (box / flags_of).read_bytes()[FLAGS : FLAGS + 4]
    return bytes(data)


def assert_loads_as(box: Sandbox, target: str) -> None:
    assert box.kernels("fixed") == {target: ["k"]}
    assert box.launch("loader").kernels == ["k"]


@pytest.mark.parametrize(
    "label",
    [f"{ID}gfx906", f"{ID}{ON}", f"{ID}{ANY}", f"{ID}{OFF}\0", f"hip-amdgcn-amd-amdhsa-{OFF}", f"{ID}gfx90a+xnack"],
)
def test_the_entry_follows_the_code(box, label):
    assert repaired(box, (label, image(box, OFF))) == ["rename"]
    assert_loads_as(box, OFF)
    assert fat_binary.entries(box / "fixed")[0].image == image(box, OFF)


def test_any_narrows_to_the_entry_and_the_note_grows(box):
    assert repaired(box, (f"{ID}gfx90a:sramecc+:xnack-", image(box, ANY))) == ["set-header", "write-note"]
    assert_loads_as(box, "gfx90a:sramecc+:xnack-")


def test_the_note_follows_the_header(box):
    assert repaired(box, (ID + ANY, image(box, ANY).replace(b"--gfx90a", b"--gfx908"))) == ["write-note"]
    assert_loads_as(box, ANY)


@pytest.mark.parametrize("abi_version", [0, 3])
def test_a_blank_header_is_filled_in(box, abi_version):
    blank = bytearray(image(box, OFF))
    blank[ABI_VERSION] = abi_version
    struct.pack_into("<I", blank, FLAGS, 0)
    assert repaired(box, (ID + OFF, blank)) == ["set-header"]
    assert fat_binary.entries(box / "fixed")[0].image == image(box, OFF)


@pytest.mark.parametrize(("claimed", "header"), [(ON, OFF), (ANY, "gfx908")])
def test_a_header_is_never_changed_to_suit_the_labels(box, claimed, header):
    with pytest.raises(RepairError, match="unsafe"):
        repaired(box, (ID + claimed, image(box, claimed, flags_of=header)))
    assert "fixed" not in box.files()


def test_relabelling_must_not_hide_a_lost_target(box):
    entries = (f"{ID}gfx908", image(box, ANY)), (ID + ANY, image(box, ANY))
    with pytest.raises(RepairError, match="both hold code for gfx90a"):
        repaired(box, *entries)
    assert repaired(box, *entries, keep=[ANY]) == ["drop"]
    assert_loads_as(box, ANY)


def test_stripped_symbols_come_back(box):
    box.run([str(box.toolchain.clang_folder / "llvm-strip"), ANY])
    assert repaired(box, (ID + ANY, image(box, ANY))) == ["restore-symbols"]
    assert_loads_as(box, ANY)


def test_a_missing_note_is_written_only_if_no_kernel_needs_it(box):
    for name in ("data", ANY):
        box.run([str(box.toolchain.clang_folder / "llvm-objcopy"), "--remove-section=.note", name])
    with pytest.raises(RepairError, match="--relink"):
        repaired(box, (ID + ANY, image(box, ANY)))
    assert repaired(box, (ID + ANY, image(box, "data"))) == ["write-note"]
    assert box.kernels("fixed") == {ANY: []}


def test_notes_that_comgr_would_drop_are_merged(box):
    clang = box.toolchain.clang_folder / "clang"
    for name in ("j", "k"):
        box.write(f"{name}.cl", f'kernel void {name}(global int *out) {{ printf("{name}"); }}')
    box.run(f"{clang} -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O1 -c j.cl k.cl")
    box.write("alloc.cl", "global char *__printf_alloc(uint size) { return 0; }")
    box.run(f"{clang} -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -O1 j.o k.o alloc.cl -o both")
    (box / "fixed").write_bytes(b"".join(write_bundle([Entry(ID + ANY, memoryview(image(box, "both")))])))
    assert box.kernels("fixed") == {ANY: ["j"]}
    assert repaired(box, (ID + ANY, image(box, "both"))) == ["write-note"]
    assert box.kernels("fixed") == {ANY: ["j", "k"]}


def test_a_bare_code_object(box):
    (box / "bare").write_bytes(image(box, ANY).replace(b"--gfx90a", b"--gfx908"))
    box.hipcc("repair bare -o fixed")
    assert (box / "fixed").read_bytes() == image(box, ANY)
    assert "no bundle that can be compressed" in box.hipcc_error("repair bare -o packed --compress")


@pytest.mark.parametrize(
    ("keep", "kept"), [(ANY, [ON, OFF]), (OFF, [OFF]), ("gfx908:sramecc+:xnack-,gfx90a:xnack+", [ON, "gfx908"])]
)
def test_keep_is_by_what_the_gpu_would_load(box, keep, kept):
    entries = [(ID + name, image(box, name)) for name in (ON, OFF, "gfx908")]
    repaired(box, *entries, keep=keep.split(","))
    assert list(box.kernels("fixed")) == kept


@pytest.mark.parametrize("keep", [ON, f"{OFF},gfx1030"])
def test_keep_of_what_is_not_there(box, keep):
    repaired(box, (ID + OFF, image(box, OFF)))
    assert_mentions(box.hipcc_error(f"repair fixed -o out --keep {keep}"), "fixed", keep.split(",")[-1])


def test_damage_anywhere_is_an_error_or_is_survived(box):
    box.compile(f"{GFX90A} --offload-arch=gfx908", main="KERNEL(k) {} int main() { LAUNCH(k); }")
    box.hipcc("main.o -o prog")
    outcomes = set()
    for name in ("main.o", "prog"):
        sound = (box / name).read_bytes()
        code = sound.rindex(b"\x7fELF")
        places = [*range(16, 400, 13), *range(code, code + 600, 17), *range(len(sound) - 1900, len(sound), 29)]
        for damaged in (sound[:-100], *(sound[:at] + b"\xf7" + sound[at + 1 :] for at in places)):
            (box / "damaged").write_bytes(damaged)
            try:
                outcomes.add(apply_repair(plan_repair(box / "damaged", keep=[ANY]), None) < 2 * len(sound))
            except Error:
                outcomes.add("refused")
    assert outcomes == {True, "refused"}
