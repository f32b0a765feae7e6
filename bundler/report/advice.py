"""Says what would lift the limits on a kernel. All of it follows from the kernel's numbers and its processor's."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from hipcc_py.bundler.gpu.occupancy import DEFAULT_WORKGROUP, Needs, Occupancy

from .kernels import Kernel


class Advice(NamedTuple):
    lever: Literal["launch_bounds", "vgprs", "sgprs", "lds", "attributes"]
    current: int  # work-items, registers, bytes, or for `attributes` wavefronts
    goal: int
    text: str


def advise(kernel: Kernel, occupancy: Occupancy, simds: int) -> Iterator[Advice]:
    """`simds` is how many SIMDs share a workgroup."""
    if kernel.vgpr_spills:
        yield from _on_spills(occupancy, simds)
    for advice in _on_occupancy(occupancy):
        if kernel.vgpr_spills and advice.lever == "vgprs":
            advice = advice._replace(text=f"{advice.text} What it spills now comes on top of that.")
        yield advice


def _on_spills(occupancy: Occupancy, simds: int) -> Iterator[Advice]:
    needs = occupancy.needs
    cap = occupancy.vgpr_cap(needs.workgroup, simds)
    if occupancy.with_vgprs(needs.vgprs) != occupancy.with_vgprs(cap):
        return  # it is well below the cap, so something else holds it, such as amdgpu_waves_per_eu
    sizes: dict[int, int] = {}  # the largest workgroup that gives each higher cap
    for size in (512, 256, 128):
        if (lifted := occupancy.vgpr_cap(size, simds)) > cap:
            sizes.setdefault(lifted, size)
    if sizes:
        default = ", the default," if needs.workgroup == DEFAULT_WORKGROUP else ""
        cause = f"It spills at the cap of {cap} VGPRs that workgroups of up to {needs.workgroup}{default} set."
        offers = ", and ".join(f"__launch_bounds__({size}) allows {lifted}" for lifted, size in sizes.items())
        text = f"{cause} If you launch smaller ones, {offers}. Fewer wavefronts then fit at once."
        yield Advice("launch_bounds", needs.workgroup, max(sizes.values()), text)


def _on_occupancy(occupancy: Occupancy) -> Iterator[Advice]:
    needs, limits = occupancy.needs, occupancy.limited_by
    if limits == ("its launch bounds",):
        allowed = min(waves for resource, waves in occupancy.bounds.items() if resource not in limits)
        cause = "amdgpu_waves_per_eu, or a fixed workgroup size, as only whole workgroups fit"
        text = f"Its registers and LDS allow {allowed} per SIMD. An attribute holds it back: {cause}."
        yield Advice("attributes", occupancy.waves, allowed, text)
    elif goal := occupancy.next_step():
        yield from _steps(needs, goal, Occupancy(goal).waves)


def _steps(needs: Needs, goal: Needs, waves: int) -> Iterator[Advice]:
    steps = [
        Advice("vgprs", needs.vgprs, goal.vgprs, "VGPRs"),
        Advice("sgprs", needs.sgprs, goal.sgprs, "SGPRs"),
        Advice("lds", needs.lds, goal.lds, "bytes of LDS"),
    ]
    steps = [each for each in steps if each.goal < each.current]
    for step in steps:
        text = f"For {waves} per SIMD, use at most {step.goal} {step.text}: {step.current - step.goal} fewer."
        if others := " and ".join(each.text for each in steps if each is not step):
            text += f" That helps only with fewer {others} too."
        yield step._replace(text=text)
