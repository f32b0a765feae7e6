"""A link that fails names every offender and writes nothing (`hipcc_error` checks the latter)."""

from tests.support.messages import assert_mentions
from tests.support.sandbox import RDC

MAIN = "void first(), second(); int main() { first(); second(); }"


def test_every_undefined_device_symbol_is_listed_with_its_member(box):
    box.compile(
        RDC,
        main=MAIN,
        one="namespace ns { __device__ int lost(float); } KERNEL(a) { *out = ns::lost(1); } void first() {}",
        two="extern __device__ int gone; KERNEL(b) { *out = gone; } void second() {}",
    )
    box.run("ar rcs libk.a one.o two.o")
    message = box.hipcc_error(f"{RDC} main.o libk.a -o prog")
    assert_mentions(message, "ns::lost(float)", "libk.a(one.o)", "gone", "libk.a(two.o)")


def test_every_member_that_lacks_the_target_is_listed_with_its_targets_and_the_cure(box):
    box.compile(RDC, main=MAIN)
    box.compile("-fgpu-rdc --offload-arch=gfx906", one="KERNEL(a) {} void first() {}")
    box.compile("-fgpu-rdc --offload-arch=gfx908", two="KERNEL(b) {} void second() {}")
    box.run("ar rcs libk.a one.o two.o")
    message = box.hipcc_error(f"{RDC} main.o libk.a -o prog")
    assert_mentions(message, "libk.a(one.o)", "gfx906", "libk.a(two.o)", "gfx908", "--offload-arch=gfx90a")


def test_undefined_host_symbol_gets_the_host_linkers_message(box):
    box.compile(RDC, main="KERNEL(k) {}" + MAIN)
    message = box.hipcc_error(f"{RDC} main.o -o prog")
    assert_mentions(message, "undefined", "first()")
    assert "__hip_fatbin" not in message
    assert list(box.temporary_folder.iterdir()) == []


def test_missing_library_is_named(box):
    box.compile(RDC, main="__device__ int twice(int); KERNEL(k) { *out = twice(1); } int main() {}")
    assert_mentions(box.hipcc_error(f"{RDC} main.o -lnowhere -o prog"), "nowhere")


def test_truncated_object_is_named(box):
    box.compile(RDC, main="KERNEL(k) {} int main() {}")
    (box / "cut.o").write_bytes((box / "main.o").read_bytes()[:1000])
    assert_mentions(box.hipcc_error(f"{RDC} cut.o -o prog"), "cut.o")


def test_control_characters_in_the_host_linkers_errors_are_escaped(box):
    box.compile(RDC, main="int missing(); int main() { return missing(); }")
    (box / "main.o").rename(box / "a\x1b]0;x.o")
    box.run(["ar", "rcs", "lib.a", "a\x1b]0;x.o"])
    said = box.hipcc_error("lib.a -o prog")
    assert "a\\x1b]0;x.o" in said
    assert "\x1b" not in said
