"""Finding a kernel by a part of its name, and showing names that are too long."""

import pytest

from hipcc_py import bundler
from hipcc_py.bundler.report.names import shortened
from tests.support.reports import plain_clang, run, run_json
from tests.support.sandbox import GFX90A

SOURCE = """
    namespace transport { struct Neutrons; struct Photons; }
    template <class T> struct Box { __device__ __attribute__((noinline)) static int open(int x) { return x * x; } };
    template <class T, int N> __global__ void track(int *out) { *out = Box<int>::open(*out); }
    template __global__ void track<transport::Neutrons, 1>(int *);
    template __global__ void track<transport::Photons, 2>(int *);
    template <int N> __global__ void many() {}
    void *all[] = {(void *)many<1>, (void *)many<2>, (void *)many<3>, (void *)many<4>, (void *)many<5>};
    KERNEL(tally) {}
    KERNEL(tally_all) {}
"""
NEUTRONS, PHOTONS = "void track<transport::Neutrons, 1>(int*)", "void track<transport::Photons, 2>(int*)"


def family(box):
    box.write("k.hip", SOURCE)
    plain_clang(box, f"{GFX90A} -O2 -c k.hip")


def test_parts_of_names(box, prebuilt):
    prebuilt(family)
    expected = {
        "tally": ["tally"],
        "y_a": ["tally_all"],
        "Neutrons": [NEUTRONS],
        "track<Photons,2>": [PHOTONS],
        "track<..., 2>": [PHOTONS],
        "8NeutronsE": [NEUTRONS],
        "track": [NEUTRONS, PHOTONS],
        "open": ["Box<int>::open(int)"],
        "absent": [],
    }
    found = {name: sorted(each.kernel.name for each in bundler.describe_kernel(box / "k.o", name)) for name in expected}
    assert found == expected


def test_ambiguous_part_lists_the_candidates(box, prebuilt):
    prebuilt(family)
    with pytest.raises(bundler.AmbiguousName) as caught:
        bundler.describe_kernel(box / "k.o", "transport")
    assert caught.value.candidates == [NEUTRONS, PHOTONS]
    for command in ("inspect k.o", "diff k.o k.o"):
        assert f"\n  {NEUTRONS}\n  {PHOTONS}\n" in run(box, f"{command} --kernel transport", 2).stderr
    assert "void many<5>()" in run(box, "inspect k.o --kernel many", 2).stderr
    assert len(run_json(box, "inspect k.o --kernel many")["files"][0]["kernel_details"]) == 5


def test_long_names_keep_what_tells_them_apart():
    view = "Kokkos::View<double**, Kokkos::LayoutRight, Kokkos::Device<Kokkos::HIP, Kokkos::HIPSpace> >"
    drivers = [
        f"Kokkos::Impl::ParallelFor<app::Pair<{view}, {view}>, Kokkos::RangePolicy<Kokkos::HIP, app::{tag} > >"
        for tag in ("TagForce<0>", "TagForce<1>", "TagEnergy<0>")
    ]
    names = [f"void Kokkos::Impl::launch<{each} >({each})" for each in drivers]
    assert list(shortened(names, 76).values()) == [
        f"launch<ParallelFor<Pair<View<...>, ...>, RangePolicy<HIP, {tag}>>>"
        for tag in ("TagForce<0>", "TagForce<1>", "TagEnergy<0>")
    ]
    overloads = ["f(int)", "f(float)", "a::" + "g" * 99 + "()", "b::" + "g" * 99 + "()", "operator>(int)"]
    assert len(set(shortened(overloads, 76).values())) == len(overloads)
