"""Each kind of advice is held to the compiler: the advised change is made, and must have the promised effect."""

import pytest

from hipcc_py import bundler
from tests.support.reports import run, run_json
from tests.support.toolchains import ROCM_7, on_toolchains

pytestmark = on_toolchains(ROCM_7)

PROCESSORS = ["gfx906", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx1201"]


def described(box, flags, **kernels):
    """The details of each NAME=source, as OpenCL, which compiles in a moment."""
    box.write("k.cl", "\n".join(source.replace("NAME", name) for name, source in kernels.items()))
    box.run(f"{box.toolchain.clang_folder}/clang -target amdgcn-amd-amdhsa -nogpulib -O2 {flags} k.cl -o k.co")
    return {name: bundler.describe_kernel(box / "k.co", name)[0] for name in kernels}


def using(vgprs=1, sgprs=1, lds=4, workgroup=256, attribute=""):
    return f"""__attribute__((amdgpu_flat_work_group_size(1, {workgroup}))) {attribute} kernel void NAME(int i) {{
        volatile local char tile[{lds}]; tile[i] = 1; __asm volatile("" ::: "v{vgprs - 1}", "s{sgprs - 1}"); }}"""


def holding(count, workgroup, attribute=""):
    """It needs `count` VGPRs at once."""
    return f"""__attribute__((amdgpu_flat_work_group_size(1, {workgroup}))) {attribute} kernel void NAME() {{
        int kept[{count}];
        _Pragma("unroll") for (int i = 0; i < {count}; i++) __asm volatile("; %0" : "=v"(kept[i]));
        _Pragma("unroll") for (int i = 0; i < {count}; i++) __asm volatile("; %0" :: "v"(kept[i])); }}"""


def levers(details):
    return {each.lever: each for each in details.advice}


@pytest.mark.parametrize("flags", [*(f"-mcpu={each}" for each in PROCESSORS), "-mcpu=gfx1100 -mwavefrontsize64"])
def test_registers_and_lds_for_the_next_step(box, flags):
    shapes = [{"vgprs": 100}, {"vgprs": 250}, {"lds": 30000}, {"lds": 60000, "workgroup": 64}]
    before = described(box, flags, **{f"k{number}": using(**shape) for number, shape in enumerate(shapes)})
    for shape, details in zip(shapes, before.values(), strict=True):
        (advice,) = details.advice
        slack = 1 if advice.lever == "vgprs" else 1280  # the coarsest granule of LDS
        after = described(
            box,
            flags,
            enough=using(**shape | {advice.lever: advice.goal}),
            too_many=using(**shape | {advice.lever: advice.goal + slack}),
        )
        assert advice.current == shape[advice.lever]
        assert after["enough"].kernel.occupancy > after["too_many"].kernel.occupancy == details.kernel.occupancy
        assert advice.text.startswith(f"For {after['enough'].kernel.occupancy} per SIMD, use at most {advice.goal} ")


def test_scalar_registers(box):
    before = described(box, "-mcpu=gfx906", k=using(sgprs=92))["k"]
    (advice,) = before.advice
    enough = 92 - (advice.current - advice.goal)
    after = described(box, "-mcpu=gfx906", enough=using(sgprs=enough), too_many=using(sgprs=enough + 1))
    assert advice.lever == "sgprs"
    assert after["enough"].kernel.occupancy > after["too_many"].kernel.occupancy == before.kernel.occupancy


def test_two_limits_must_both_go(box):
    before = described(box, "-mcpu=gfx90a", k=using(vgprs=120, lds=16000))["k"]
    vgprs, lds = (levers(before)[each] for each in ("vgprs", "lds"))
    after = described(box, "-mcpu=gfx90a", one=using(vgprs.goal, lds=16000), both=using(vgprs.goal, lds=lds.goal))
    assert [each.kernel.occupancy for each in (before, *after.values())] == [4, 4, 5]
    assert "LDS too" in vgprs.text and "VGPRs too" in lds.text


@pytest.mark.parametrize("flags", [*(f"-mcpu={each}" for each in PROCESSORS), "-mcpu=gfx1100 -mcumode"])
def test_launch_bounds_lift_the_cap(box, flags):
    before = described(box, flags, k=holding(200, 1024))["k"]
    advice = levers(before)["launch_bounds"]
    after = described(box, flags, advised=holding(200, advice.goal), smallest=holding(200, 256))
    assert f"the cap of {before.kernel.vgprs} VGPRs" in advice.text
    assert after["advised"].kernel.vgpr_spills < before.kernel.vgpr_spills
    assert (
        f"({advice.goal}) allows {after['advised'].kernel.vgprs}" in advice.text or after["advised"].kernel.vgprs >= 200
    )
    assert not after["smallest"].kernel.vgpr_spills and "launch_bounds" not in levers(after["smallest"])


def test_no_advice_that_would_not_help(box):
    found = described(
        box,
        "-mcpu=gfx906",
        light=using(),
        capped=holding(80, 1024, "__attribute__((amdgpu_num_vgpr(24)))"),
        beyond=holding(270, 256),
    )
    assert found["light"].advice == ()
    for name in ("capped", "beyond"):
        assert found[name].kernel.vgpr_spills and "launch_bounds" not in levers(found[name])


def test_attribute_that_holds_occupancy_back(box):
    found = described(
        box, "-mcpu=gfx90a", held=using(attribute="__attribute__((amdgpu_waves_per_eu(1, 2)))"), k=using()
    )
    (advice,) = found["held"].advice
    assert (advice.lever, advice.current, advice.goal) == ("attributes", 2, found["k"].kernel.occupancy)
    assert "amdgpu_waves_per_eu" in run(box, "inspect k.co --kernel held").stdout
    assert run_json(box, "inspect k.co --kernel held")["files"][0]["kernel_details"][0]["advice"] == [advice._asdict()]
