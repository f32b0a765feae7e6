"""With 2 GB of address space, a damaged or hostile file gets a clear error from each subcommand and from a link."""

import hashlib
import resource
import struct
import zipfile
import zlib

import pytest
import zstandard

from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.bitstream import Block
from tests.support import hostile
from tests.support.fuzz.seeds import build_seeds
from tests.support.hostile import (
    GIB,
    GPU,
    archive_of,
    bomb,
    table_of,
    thin_archive_of,
    wheel_of,
    with_section,
    with_section_field,
)
from tests.support.reports import ID, bundle_of, patched
from tests.support.sandbox import GFX90A, RDC

HANG_SECONDS = 60
FUNCTION_BLOCK = 12
READERS = ("check {}", "inspect --kernels {}", "extract {} -o out/folder", "diff {} plain.o", "repair {} -o out.o")
LIST = "bundle -list -type=o -input={}"
UNBUNDLE_ARCHIVE = f"bundle -unbundle -type=a -targets={ID}gfx90a -input={{}} -output=out.a"
LINK = f"{GFX90A} -shared -Wl,--whole-archive {{}} -Wl,--no-whole-archive -o out.so"
OBJECT, ARCHIVE = (*READERS, LINK), (*READERS, UNBUNDLE_ARCHIVE, LINK)
BUNDLE, WHEEL = (*READERS, LIST, LINK), READERS[:4]
PAST_THE_LIMIT = "past the limit of 1024 MiB plus 200 times its compressed size"
ESCAPING = "../../../escaped\x1b[2J\x07\r"

# The file's name: how it is made from the seeds, what `check` says of it, and all that must refuse it.
CASES = {
    "cut.o": (lambda seed: seed("plain.o")[:-100], "is cut off", (*OBJECT, LIST)),
    "cut.so": (lambda seed: seed("plain.exe")[:20_000], "is cut off", OBJECT),
    "cut-between-members.a": (lambda seed: seed("both.a").partition(b"rdc.o/")[0], "archive is cut off", ARCHIVE),
    "cut-after-index.a": (lambda seed: seed("bsd.a").rpartition(b"#1/")[0], "archive is cut off", ARCHIVE),
    "cut-stream.o": (lambda seed: seed("2-zstd.ccob")[:-1], "is cut off", BUNDLE),
    "cut.whl": (lambda seed: seed("plain.whl")[:-30], "package is damaged", WHEEL),
    "entry-count.o": (lambda seed: patched(seed("plain.hipfb"), 24, b"\xff" * 8), "the limit is 4096", BUNDLE),
    "entry-offset.o": (lambda _: table_of([((1 << 64) - 8, 16, GPU)]), "is cut off", BUNDLE),
    "entry-id.o": (lambda _: table_of([(0, 0, b"x" * 5000)]), "the limit is 4096", BUNDLE),
    "section-size.o": (
        lambda seed: with_section_field(seed("plain.o"), ".hip_fatbin", size=1 << 62),
        "section '.hip_fatbin'",
        OBJECT,
    ),
    "member-size.a": (lambda _: patched(archive_of([("a.o/", b"")]), 56, b"9" * 10), "is cut off", ARCHIVE),
    "lying-bomb.o": (lambda _: bomb(8 * GIB, stated=1000), "does not hold the 1000 bytes", BUNDLE),
    "honest-bomb.o": (lambda _: bomb(8 * GIB), PAST_THE_LIMIT, BUNDLE),
    "embedded-bomb.o": (
        lambda seed: with_section(seed("plain.o"), ".hip_fatbin", bomb(8 * GIB)),
        PAST_THE_LIMIT,
        OBJECT,
    ),
    "many-bombs.o": (lambda _: bomb(GIB // 4) * 500, PAST_THE_LIMIT, READERS[:1]),
    "many-bombs.a": (lambda _: archive_of([("a.o/", bomb(GIB // 4))] * 500), PAST_THE_LIMIT, READERS[:1]),
    "many-bombs.whl": (lambda _: wheel_of({f"{n}.o": bomb(GIB // 4) for n in range(500)}), PAST_THE_LIMIT, READERS[:1]),
    "many-lying-bombs.a": (lambda _: archive_of([("a.o/", bomb(GIB // 8, 99))] * 500), "does not hold", READERS[:2]),
    "large.whl": (lambda seed: wheel_of({"a.so": seed("plain.exe")}, stated=2 * GIB), PAST_THE_LIMIT, WHEEL),
    "bzip2.whl": (lambda _: wheel_of({"a.so": bytes(1 << 20)}, zipfile.ZIP_BZIP2), "unzip it yourself", WHEEL),
    "shared-members.whl": (lambda seed: wheel_of({"a.so": seed("plain.exe")}, repeats=5000), "overlap", WHEEL),
    "shared-entries.o": (
        lambda seed: table_of([(1 << 20, 4 << 20, GPU)] * 4096).ljust(1 << 20) + seed("plain.co").ljust(4 << 20),
        "the bundle's entries overlap",
        BUNDLE,
    ),
    "shared-sections.o": (
        lambda seed: hostile.with_section_repeated(seed("plain.o"), ".hip_fatbin", 5000),
        "the sections overlap",
        (*OBJECT, LIST),
    ),
    "shared-names.o": (lambda seed: hostile.with_one_long_name(seed("plain.o"), 50_000), "names overlap", READERS[:1]),
    "endless-notes.o": (
        lambda seed: bomb(96 << 20, head=with_section_field(seed("plain.co"), ".note", offset=8192, size=90 << 20)),
        "more notes than the limit",
        READERS[:2],
    ),
    "many-segments.so": (lambda seed: hostile.with_loads_repeated(seed("plain.exe"), 300), "the limit is 256", READERS),
    "nested-metadata.o": (
        lambda seed: hostile.with_nested_metadata(seed("plain.co")),
        "nested too deeply",
        READERS[:2],
    ),
    "free-operands.o": (lambda _: hostile.bitcode_of_free_operands(), "more operands than bits", READERS[:2]),
    "self.a": (lambda _: thin_archive_of("self.a/"), "a thin archive inside another file", (*READERS, LINK)),
    "nested.a": (
        lambda _: thin_archive_of("/0:8").replace(b">\n", b">\n" + archive_of([("//", b"nested.a/\n")])[8:]),
        "is said to be an ordinary archive",
        ARCHIVE,
    ),
    "member-is-a-loop.a": (lambda _: thin_archive_of("loop.o/"), "levels of symbolic links", READERS),
    "member-is-a-device.a": (lambda _: thin_archive_of("/dev/zero/"), "not a regular file", READERS),
    "member-name.a": (lambda seed: archive_of([("../\x1b[2J\r.o/", seed("plain.o")[:-9])]), r"../\x1b[2J\r.o", READERS),
    "entry-name.o": (
        lambda _: bundle_of({f"hip-{ESCAPING}": b"BC\xc0\xde\1"}),
        r"escaped\x1b[2J",
        (*READERS[:2], LINK),
    ),
}


@pytest.fixture
def seed(box, prebuilt):
    prebuilt(build_seeds)
    (box / "loop.o").symlink_to("loop.o")
    return lambda name: (box / name).read_bytes()


def capped(box, command):
    """The status and all the output, which must be fit for a terminal."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * GIB, 2 * GIB))

    result = box.hipcc(command, check=False, preexec_fn=cap, timeout=HANG_SECONDS, text=False)
    said = (result.stdout + result.stderr).decode()
    assert "Traceback" not in said and "out of memory" not in said, f"{command}\n{said}"
    assert said.replace("\n", "").isprintable(), f"{command}\n{said!a}"
    return result.returncode, said


def refusal(box, command):
    before = set(box.folder.parent.rglob("*"))
    status, said = capped(box, command)
    assert status in (1, 2), f"{command}\n{said}"
    assert set(box.folder.parent.rglob("*")) == before
    return said


@pytest.mark.parametrize("name", CASES)
def test_file_is_refused_by_name(box, seed, name):
    make, cause, commands = CASES[name]
    (box / name).write_bytes(make(seed))
    messages = [refusal(box, command.format(name)) for command in commands]
    assert cause in messages[0]
    assert [said for said in messages if name not in said] == []


def test_symbolic_link_to_itself_is_refused(box, seed):
    for command in BUNDLE:
        assert "loop.o" in refusal(box, command.format("loop.o"))
    (box / "thin.a").write_bytes(thin_archive_of("loop.o/"))
    for command in (UNBUNDLE_ARCHIVE, LINK):
        assert "loop.o" in refusal(box, command.format("thin.a"))


def test_folder_that_links_to_itself_is_walked_once(box, seed):
    (box / "tree").mkdir()
    (box / "tree/plain.o").write_bytes(seed("plain.o"))
    for name, target in {"self": ".", "a": "b", "b": "a"}.items():
        (box / "tree" / name).symlink_to(target)
    assert capped(box, "check tree") == (0, "tree: OK (1 bundle; gfx90a)\n")


@pytest.mark.parametrize("holder", ["bundle", "archive", "wheel"])
def test_names_neither_leave_the_folder_nor_reach_the_terminal(box, seed, holder):
    data = bundle_of({ESCAPING: seed("plain.co"), f"{ID}/{box.folder}/absolute": seed("plain.co")})
    if holder == "archive":
        data = archive_of([("//", f"{ESCAPING}/\n".encode()), ("/0", data)])
    (box / "names").write_bytes(wheel_of({ESCAPING: data}) if holder == "wheel" else data)
    for command in ("check names", "inspect names", "inspect --kernels names", "diff names plain.o"):
        assert r"escaped\x1b[2J\x07\r" in capped(box, command)[1]

    before, folder = set(box.folder.parent.rglob("*")), box / "a/b/c"
    assert capped(box, "extract names -o a/b/c")[0] == 0
    written = [path for path in set(box.folder.parent.rglob("*")) - before if path.is_file()]
    assert [(path.parent, path.name.isprintable()) for path in written] == [(folder, True)] * 2


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"0": "@0"}, "includes itself"),
        ({"0": "-O2 @1", "1": "@./0"}, "includes itself"),
        ({str(level): f"@{level + 1} @{level + 1}" for level in range(40)} | {"40": ""}, "passes the limits"),
        ({"0": "@/dev/zero"}, "passes the limits"),
        ({"0": "-Dx '" + "y" * (20 << 20)}, "never closes"),
    ],
    ids=["itself", "each-other", "doubling", "endless", "long-word"],
)
def test_response_file_is_refused(box, seed, files, cause):
    for name, text in files.items():
        box.write(name, text)
    for command in ("@0 plain.o -o out", "-Wl,@0 plain.o -o out", "bundle @0"):
        assert cause in refusal(box, command)


def test_thousands_of_targets_are_checked(box, seed):
    bundles = (bundle_of({f"{ID}gfx{n}{m}": seed("plain.co") for m in range(3)}) for n in range(2000, 3000))
    (box / "targets.hipfb").write_bytes(b"".join(bundles))
    assert "FAILED, 3,000 errors" in refusal(box, "check targets.hipfb")


def test_name_that_would_demangle_to_terabytes_stays_mangled(box):
    short, long = hostile.doubling_name(1), hostile.doubling_name(45)
    box.compile(GFX90A, names=f"KERNEL({short}) {{}} KERNEL({long}) {{}}")
    status, said = capped(box, "inspect --kernels --json names.o")
    assert status == 0
    assert '"name": "f(A<int, int>, A<A<int, int>, A<int, int> >)"' in said
    assert f'"name": "{long}"' in said


def test_metadata_that_claims_endless_lists_is_damaged(box, seed):
    note = (b"\xdd" + struct.pack(">I", 1 << 20)) * 1000 + bytes(1 << 20)
    code = seed("plain.co")
    added = struct.pack("<III8s", 7, len(note), 32, b"AMDGPU") + note
    (box / "lists.co").write_bytes(with_section_field(code, ".note", offset=len(code), size=len(added)) + added)
    assert "the metadata note is damaged" in refusal(box, "check lists.co")


@pytest.mark.parametrize("method", [zlib.compress, zstandard.compress], ids=["zlib", "zstd"])
def test_changed_contents_of_a_compressed_bundle_are_noticed(box, seed, method):
    plain = seed("plain.hipfb")
    stated = hashlib.md5(plain).digest()[:8]
    for contents in (plain, patched(plain, len(plain) - len(seed("plain.co")) + 15, b"\1")):
        stream = method(contents)
        head = struct.pack("<HHII", 2, method is not zlib.compress, 24 + len(stream), len(plain))
        (box / "packed").write_bytes(b"CCOB" + head + stated + stream)
        status, said = capped(box, "check packed")
        assert (status, "does not match its hash" in said) == (int(contents != plain), contents != plain)


def in_code_object(change, *arguments, **fields):
    return lambda data: hostile.with_code_object(data, lambda code: change(code, *arguments, **fields))


UNLOADABLE = {
    "segment-offset": in_code_object(hostile.with_code_segment_field, offset=GIB),
    "segment-shifted": in_code_object(hostile.with_code_segment_field, offset=0),
    "segment-memory": in_code_object(hostile.with_code_segment_field, memsz=0),
    "section-offset": in_code_object(with_section_field, ".text", offset=GIB),
    "segment-table": in_code_object(hostile.with_header_field, phoff=GIB),
    "no-segments": in_code_object(hostile.with_header_field, phnum=0),
    "segment-rights": in_code_object(hostile.with_code_segment_field, flags=elf.PF_R),
    "section-type": in_code_object(with_section_field, ".rodata", type=0),
    "names-type": in_code_object(with_section_field, ".strtab", type=elf.SHT_PROGBITS),
    "elf-version": in_code_object(hostile.with_header_field, version=2),
    "row-size": in_code_object(hostile.with_header_field, shentsize=0),
    "machine": in_code_object(hostile.with_header_field, machine=62),
    "zeros": lambda data: with_section(data, ".hip_fatbin", bytes(9000)),
    "host-only": lambda data: with_section(data, ".hip_fatbin", bundle_of({"host-x86_64-unknown-linux": b""})),
    "wrapper": lambda data: data.replace(b"FPIH", b"FPIX"),
}


@pytest.mark.parametrize("damage", UNLOADABLE)
def test_link_refuses_what_check_does(box, seed, damage):
    (box / "bad.o").write_bytes(UNLOADABLE[damage](seed("plain.o")))
    assert "bad.o: FAILED" in refusal(box, "check bad.o")
    assert refusal(box, "bad.o -o prog").count("bad.o") == 1


def test_wrapper_that_points_beside_its_bundle_is_refused(box, seed):
    file = elf.Elf(memoryview(seed("plain.o")))
    addend = file.section(".rela.hipFatBinSegment").offset + 16
    (box / "bad.o").write_bytes(patched(seed("plain.o"), addend, b"\x40"))
    assert "expected an offload bundle" in refusal(box, "bad.o -o prog")


def test_unit_that_only_llvm_finds_damaged_is_named(box, seed):
    box.compile(RDC, sound="KERNEL(sound) {}")
    items, _ = bitcode.open_module(memoryview(seed("rdc.bc")))
    body = next(bytes(item.body) for item in items if isinstance(item, Block) and item.id == FUNCTION_BLOCK)
    (box / "bad.o").write_bytes(seed("rdc.o").replace(body, b"\xff" * len(body)))
    said = refusal(box, "sound.o bad.o -o prog")
    assert "newer than this toolchain:\n    bad.o\n  Build" in said


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda seed: seed("plain.hipfb")[:10], "cut off"),
        (lambda seed: seed("plain.ii").decode().encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_bundle_that_looks_like_no_bundle_is_not_listed_as_empty(box, seed, make, cause):
    (box / "bad").write_bytes(make(seed))
    assert cause in refusal(box, LIST.format("bad"))
