"""--hipcc-why."""

import pytest

from tests.support.messages import assert_mentions
from tests.support.sandbox import RDC, Sandbox

CHAIN = """\
  main.o is on the command line
  main.o needs the host symbol go() from libk.a(kern.o)
  libk.a(kern.o) needs the device symbol maths::twice(int) from libk.a(dev.o)
"""


def build_objects(box: Sandbox) -> None:
    box.compile(
        RDC,
        main="void go(); int main() { go(); }",
        kern="namespace maths { __device__ int twice(int); } KERNEL(k) { *out = maths::twice(1); } void go() {}",
        dev="""
            namespace maths { __device__ int twice(int x) { return 2 * x; } }
            template <class T> __global__ void fill(T *) {}
            template __global__ void fill(float *);
        """,
        spare="KERNEL(spare) {}",
    )
    box.run("ar rcs libk.a dev.o spare.o kern.o")


@pytest.mark.parametrize("name", ["dev.o", "libk.a(dev.o)", "twice", "maths::twice(int)", "_ZN5maths5twiceEi", "fill"])
def test_chain_leads_through_host_and_device_references(box, prebuilt, name):
    prebuilt(build_objects)
    assert CHAIN in box.hipcc([f"--hipcc-why={name}", "main.o", "libk.a", "-o", "prog"]).stdout
    assert "prog" in box.files()


def test_member_that_an_option_asked_for_and_one_left_out(box, prebuilt):
    prebuilt(build_objects)
    assert_mentions(box.hipcc("--hipcc-why=spare main.o libk.a -o prog").stdout, "spare is not in the link")
    assert_mentions(box.hipcc("--hipcc-why=spare main.o -u spare libk.a -o prog").stdout, "libk.a(spare.o)", "-u")


def test_failing_link_is_explained_too(box, prebuilt):
    prebuilt(build_objects)
    result = box.hipcc("--hipcc-why=dev.o --offload-arch=gfx90a --offload-arch=gfx906 main.o libk.a", check=False)
    assert result.returncode == 1
    assert CHAIN in result.stdout
