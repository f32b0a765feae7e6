"""`hipcc-py bundle` against clang-offload-bundler."""

import pytest

from tests.support.messages import assert_mentions
from tests.support.sandbox import RDC, TINY
from tests.support.toolchains import CLANG_19, CLANG_22, on_every_toolchain, on_toolchains

HOST = "host-x86_64-unknown-linux-gnu"
DEVICES = "hip-amdgcn-amd-amdhsa--gfx908,hip-amdgcn-amd-amdhsa--gfx90a:xnack-"
TARGETS = f"{HOST},{DEVICES}"
NO_CLANG = {"PATH": "/nowhere", "HIP_CLANG_PATH": "/nowhere"}


def theirs(box, arguments):
    return box.run(f"{box.toolchain.clang_folder}/clang-offload-bundler {arguments}").stdout


def ours(box, arguments):
    return box.hipcc(f"bundle {arguments}", NO_CLANG).stdout


def payloads(box, host=b"host\n"):
    contents = [host, b"first\n", b"second, with no line end"]
    for name, data in zip("hab", contents, strict=True):
        (box / name).write_bytes(data)
    return contents


def read(box, names="xyz"):
    return [(box / name).read_bytes() for name in names]


def as_written_by(box):
    """Version 15 takes the host's ID as it is; later ones add a dash, and 19 then finds no other."""
    return TARGETS if box.toolchain.major == 15 else f"{HOST}-,{DEVICES}"


@on_every_toolchain
@pytest.mark.parametrize("flags", ["-type=bc", "-type=o -bundle-align=4096", "-type=ii", "-type=s", "-type=ll"])
def test_same_bytes_and_both_ways(box, flags):
    contents = payloads(box)
    theirs(box, f"{flags} -targets={TARGETS} -input=h -input=a -input=b -output=theirs")
    ours(box, f"{flags} -targets={as_written_by(box)} -inputs=h,a,b -outputs=ours")
    assert (box / "ours").read_bytes() == (box / "theirs").read_bytes()
    ours(box, f"{flags} --unbundle --targets {TARGETS} --input=theirs -output=x -output y -output=z")
    assert read(box) == contents


@on_every_toolchain
def test_sections_of_an_object(box):
    box.write("host.c", "int main(void) { return 0; }")
    box.run("cc -c host.c")
    contents = payloads(box, (box / "host.o").read_bytes())
    theirs(box, f"-type=o -targets={TARGETS} -input=h -input=a -input=b -output=theirs.o")
    ours(box, f"-type=o -targets={as_written_by(box)} -input=h -input=a -input=b -output=ours.o")
    assert sorted(ours(box, "-type=o -list -input=ours.o").split()) == sorted(
        theirs(box, "-type=o -list -input=theirs.o").split()
    )
    for tool, name in ((theirs, "ours.o"), (ours, "theirs.o")):
        tool(box, f"-type=o -unbundle -targets={TARGETS} -input={name} -output=x -output=y -output=z")
        assert read(box, "yz") == contents[1:]
        for linked in ("x", name):
            box.run(f"cc {linked} -o prog")
            assert b"__CLANG_OFFLOAD_BUNDLE__" not in (box / "prog").read_bytes()
    assert ours(box, "-type=o -list -input=x") == ""


@on_toolchains(CLANG_19, CLANG_22)
@pytest.mark.parametrize("kind", ["bc", "ii"])
def test_compressed(box, kind):
    contents = payloads(box)
    for packer, unpacker, targets in ((ours, theirs, as_written_by(box)), (theirs, ours, TARGETS)):
        packer(box, f"-type={kind} -compress -compression-level=9 -targets={targets} -inputs=h,a,b -output=packed")
        assert (box / "packed").read_bytes().startswith(b"CCOB")
        unpacker(box, f"-type={kind} -unbundle -targets={TARGETS} -input=packed -outputs=x,y,z")
        assert read(box) == contents


@on_toolchains(CLANG_19)
def test_archive_per_target(box):
    box.compile(f"{RDC} --offload-arch=gfx908", one="KERNEL(a) {}", two="KERNEL(b) {}")
    box.run("cc -c -x c /dev/null -o plain.o")
    box.run("ar rcs lib.a one.o plain.o two.o")
    flags = f"-type=a -unbundle -allow-missing-bundles -targets={DEVICES},hip-amdgcn-amd-amdhsa--gfx1030 -input=lib.a"
    theirs(box, f"{flags} -outputs=a,b,c")
    ours(box, f"{flags} -check-input-archive -outputs=x,y,z")
    for left, right in zip("abc", "xyz", strict=True):
        for command in ("ar t", "ar p"):
            assert box.run(f"{command} {left}", text=False).stdout == box.run(f"{command} {right}", text=False).stdout
    assert len(box.run("ar t y").stdout.split()) == 2


@on_toolchains(CLANG_22)
def test_the_spelling_of_clang_22_and_streams(box):
    box.write("k.hip", "KERNEL(k) {}")
    box.hipcc(f"{TINY} --genco --offload-arch=gfx90a k.hip -o genco")
    target = "hipv4-amdgcn-amd-amdhsa-unknown-gfx90a"
    image = box.hipcc(f"bundle -type=o -unbundle -targets={target} -input=genco -output=-", text=False).stdout
    box.write("flags", f"-type=o -compress=false -targets={HOST},{target} -input=/dev/null -input=- -output=again")
    box.hipcc("bundle @flags", input=image, text=False)
    assert box.kernels("again") == {"gfx90a": ["k"]}


def test_missing_bundles(box):
    payloads(box)
    ours(box, f"-type=bc -targets={DEVICES} -inputs=a,b -output=packed")
    wanted = "-type=bc -unbundle -targets=hip-amdgcn-amd-amdhsa--gfx908:xnack+,hip-amdgcn-amd-amdhsa--gfx90a"
    assert_mentions(box.hipcc_error(f"bundle {wanted} -input=packed -outputs=x,y"), "packed", "gfx90a:xnack-")
    ours(box, f"{wanted} -input=packed -outputs=x,y -allow-missing-bundles")
    assert read(box, "xy") == [b"first\n", b""]
    ours(box, f"-type=o -unbundle -targets={TARGETS} -input=h -outputs=x,y,z -allow-missing-bundles")
    assert read(box) == [b"host\n", b"", b""]


def test_refusals(box):
    payloads(box)
    ours(box, f"-type=bc -targets={DEVICES} -inputs=a,b -output=packed")
    (box / "cut").write_bytes((box / "packed").read_bytes()[:-1])
    gpu = "hip-amdgcn-amd-amdhsa--gfx90a"
    for arguments, cause in {
        f"-type=bc -targets={TARGETS} -inputs=h,a -output=out": "one for each",
        f"-type=bc -targets={gpu},{gpu} -inputs=a,b -output=out": "twice",
        f"-type=bc -targets={gpu},{gpu}:xnack+ -inputs=a,b -output=out": "conflict",
        "-type=bc -targets=gfx90a -inputs=a -output=out": "invalid target",
        f"-type=a -targets={gpu} -inputs=a -output=out": "-unbundle",
        "-type=bc -list -input=cut": "cut off",
        f"-type=bc -unbundle -targets={DEVICES} -input=packed -outputs=x,no/y": "cannot write",
    }.items():
        assert cause in box.hipcc_error(f"bundle {arguments}")
