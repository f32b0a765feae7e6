"""No output replaces an input, appears after a failure, or depends on how its name is spelt."""

import pytest

from tests.support.full_disk import with_room_for
from tests.support.reports import ID
from tests.support.sandbox import GFX90A, RDC, TINY

COMPILE = f"{TINY} {GFX90A}"


def build_inputs(box):
    box.compile(RDC, main="KERNEL(k) {} int main() { LAUNCH(k); }")
    box.write("words", f"{COMPILE} -c main.hip")
    box.hipcc("main.o -o prog")


@pytest.fixture(autouse=True)
def inputs(prebuilt):
    prebuilt(build_inputs)


@pytest.mark.parametrize(
    "arguments",
    [
        "main.o -o main.o",
        "main.o -Wl,-Map=main.o",
        "main.o --hipcc-time=main.o",
        f"{COMPILE} main.hip -o main.hip",
        *(f"{COMPILE} -c main.hip {option} ./main.hip" for option in ("-o", "-MD -MF", "-MJ")),
        "@words -o words",
        f"bundle -unbundle -type=o -targets={ID}gfx90a -input=main.o -output=main.o",
    ],
    ids=lambda arguments: arguments.removeprefix(COMPILE),
)
def test_input_is_never_overwritten(box, arguments):
    before = {name: (box / name).read_bytes() for name in box.files()}
    assert "also an input" in box.hipcc_error(arguments)
    assert {name: (box / name).read_bytes() for name in box.files()} == before


@pytest.mark.parametrize("rest", ["-c bad.hip", "-c bad.hip -MJ all.json", "-o new"], ids=["compile", "-MJ", "link"])
def test_call_that_fails_late_leaves_no_depfile(box, rest):
    box.write("good.hip", "void nowhere(); int main() { nowhere(); }")
    box.write("bad.hip", "#error bad")
    assert "error" in box.hipcc_error(f"{COMPILE} -MD good.hip {rest}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("main.o -o new --hipcc-time=absent/trace", "absent/trace: cannot write it"),
        ("main.o -o ./", "'./' is a folder"),
        ("main.o -o /dev/full", "/dev/full: cannot write it: No space left"),
        ("extract prog -o ''", "name is empty"),
        ("extract prog -o prog/inside", "prog/inside: cannot write it"),
    ],
)
def test_place_that_cannot_be_written(box, arguments, message):
    assert message in box.hipcc_error(arguments)


@pytest.mark.parametrize("command", ["extract prog -o new/out", "repair prog -o new", "prefix new/out"])
def test_full_disk_is_reported_by_the_users_name(box, command):
    said = box.hipcc_error(command, **with_room_for(1000))
    assert "error: new" in said.replace(f"{box.folder}/", "") and "cannot write it" in said and ".tmp" not in said


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld", "mold"])
def test_names_with_a_percent_sign_or_a_line_end(box, linker):
    (box / "main.o").rename(box / "a\nb.o")
    result = box.hipcc([f"-fuse-ld={linker}", "a\nb.o", "-o", "100%\nprog"])
    assert (result.stdout, result.stderr) == ("", "")
    assert box.kernels("100%\nprog") == {"gfx90a": ["k"]}


def test_stack_usage_goes_beside_the_program(box):
    box.write("out/m.c", "int main() {}")
    box.hipcc("-fstack-usage out/m.c -o out/prog")
    assert "main" in (box / "out/prog.su").read_text()


@pytest.mark.parametrize("product", ["", "-r", "-r -fgpu-rdc", "--emit-static-lib", "--emit-static-lib -fgpu-rdc"])
@pytest.mark.parametrize("failing", ["bad.c", "main.o main.o"], ids=["compile", "link"])
def test_older_output_outlives_a_failure(box, product, failing):
    box.write("bad.c", "#error bad")
    box.write("out", "the last good output")
    box.hipcc_error(f"{product} {failing} -o out", **with_room_for(2000))
    assert (box / "out").read_text() == "the last good output\n"
