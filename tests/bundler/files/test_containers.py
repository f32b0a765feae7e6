"""Our readers and writers, against LLVM's tools."""

import pytest

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.elf.archive import NewMember, read_archive, write_archive
from hipcc_py.bundler.host.registrations import read_registrations
from hipcc_py.bundler.host.relocatable import Relocatable
from hipcc_py.bundler.llvm.bitcode import read_module
from hipcc_py.bundler.offload import compression
from hipcc_py.bundler.offload.bundle import Entry, read_bundle, read_bundles, write_bundle
from tests.support.sandbox import GFX90A, RDC
from tests.support.toolchains import CLANG_22, on_every_toolchain

ENTRIES = [
    Entry("host-x86_64-unknown-linux-gnu-", memoryview(b"")),
    Entry("hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-", memoryview(b"CCOB" * 3000)),
]
SOURCE = """
    __device__ int counter; extern __device__ int elsewhere; extern __attribute__((shared)) int dynamic[];
    __device__ __attribute__((weak)) int fallback() { return 1; }
    KERNEL(k) { *out = counter + elsewhere + dynamic[1] + fallback(); }
"""


def joined(chunks):
    return memoryview(b"".join(chunks))


@pytest.mark.parametrize("form", [None, *(compression.Format(v, m) for v in (1, 2, 3) for m in compression.METHODS)])
def test_bundle_is_read_by_clang_and_by_us(box, form):
    plain = write_bundle(ENTRIES)
    data = joined(compression.compress(plain, form) if form else plain)
    (box / "bundle").write_bytes(data)
    flags = f"-unbundle -type=o -input=bundle -targets={ENTRIES[1].id} -output=payload"
    box.run(f"{CLANG_22.clang_folder}/clang-offload-bundler {flags}")
    assert (box / "payload").read_bytes() == ENTRIES[1].payload

    section = joined([data, bytes(100), data])
    assert [(at, each.entries, each.compressed) for at, each in read_bundles(section)] == [
        (0, ENTRIES, form),
        (len(data) + 100, ENTRIES, form),
    ]
    with pytest.raises(FormatError):
        read_bundle(data[:-1])


@pytest.mark.parametrize("command", ["ar qc", "ar qcT", f"{CLANG_22.clang_folder}/llvm-ar --format=bsd qc"])
def test_archive_members_are_found(box, command):
    contents = {"a.o": "odd", "a name longer than sixteen.o": "even."}
    for name, text in contents.items():
        (box / name).write_text(text)
    box.run([*command.split(), "lib.a", *contents])
    members = read_archive(map_file(str(box / "lib.a")), str(box / "lib.a"))
    found = {each.name: bytes(map_file(each.path)[each.offset :][: each.size]).decode().rstrip() for each in members}
    assert found == contents


def test_written_archive_has_an_index_that_the_linker_uses(box):
    box.write("f.c", "int f(void) { return 42; }")
    box.write("main.c", "int f(void); int main(void) { return f(); }")
    box.run("cc -c f.c main.c")
    members = [NewMember("junk", memoryview(b"odd"), []), NewMember("f.o", map_file(str(box / "f.o")), ["f"])]
    (box / "lib.a").write_bytes(joined(write_archive(members)))
    box.run("cc main.o lib.a -o prog")
    assert box.run("./prog", check=False).returncode == 42


@on_every_toolchain
def test_bitcode_symbols_equal_llvm_nm(box):
    box.compile(RDC, unit=SOURCE)
    (entry,) = Relocatable(map_file(str(box / "unit.o"))).unlinked_code
    (box / "unit.bc").write_bytes(entry.payload)
    listing = box.run(f"{box.toolchain.clang_folder}/llvm-nm -g unit.bc").stdout.splitlines()
    symbols = read_module(entry.payload).symbols
    assert {each.name: (each.defined, each.weak) for each in symbols} == {
        line.split()[-1]: (line.split()[-2] != "U", line.split()[-2] == "W") for line in listing
    }
    kinds = {each.name: each.kind for each in symbols}
    assert [kinds[name] for name in ("k", "counter", "dynamic", "_Z8fallbackv")] == [
        "kernel",
        "variable",
        "lds",
        "function",
    ]


@on_every_toolchain
@pytest.mark.parametrize("flags", ["-O0", "-O2 -fno-pic", "-O3 -fPIC -ffunction-sections -fdata-sections"])
def test_registered_names_are_recovered(box, flags):
    box.compile(
        f"{GFX90A} {flags}",
        unit='__device__ int v; KERNEL(a) {} KERNEL(b) {} auto text() -> const char * { return "c"; }',
    )
    registered = read_registrations(Relocatable(map_file(str(box / "unit.o"))).elf)
    assert registered == [("a", "kernel"), ("b", "kernel"), ("v", "variable")]
