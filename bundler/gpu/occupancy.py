"""Computes how many wavefronts of a kernel one SIMD can hold at once, by the rules of LLVM's AMDGPU back end.

Vector registers, scalar registers (before gfx10) and LDS may run out, and only whole workgroups fit.
A kernel states only its largest workgroup, so the size that fits best is assumed. Where no smaller one is allowed, LLVM
reserves more registers than the code uses, and so shows it.
"""

from typing import NamedTuple

from hipcc_py.bundler.base.binary import align_up

from .processors import PROCESSORS


class _Limits(NamedTuple):
    waves: int  # per SIMD
    vgprs: int  # per lane, at the processor's default wavefront size
    granule: int  # they are handed out in multiples of this
    lds: int  # bytes, for four SIMDs
    sgpr_steps: tuple[int, ...] = ()  # the counts above which one more wavefront is lost


_KIB = 1024
_CDNA2 = _Limits(8, 512, 8, 64 * _KIB, (100,))
_RDNA2 = _Limits(16, 1024, 16, 128 * _KIB)
_GCN1 = _Limits(10, 256, 4, 64 * _KIB, (48, 56, 64, 72, 80))
# The first row that has a prefix of the processor's name applies.
_LIMITS = (
    (("gfx6",), _GCN1._replace(lds=32 * _KIB)),
    (("gfx7",), _GCN1),
    (("gfx950",), _CDNA2._replace(lds=160 * _KIB)),
    (("gfx90a", "gfx94", "gfx9-4"), _CDNA2),
    (("gfx8", "gfx9"), _GCN1._replace(sgpr_steps=(80, 88, 100))),
    (("gfx101", "gfx10-1"), _RDNA2._replace(waves=20, granule=8)),
    (("gfx1100", "gfx1101", "gfx1151", "gfx120", "gfx12-generic"), _RDNA2._replace(vgprs=1536, granule=24)),
    (("gfx103", "gfx10-3", "gfx110", "gfx115", "gfx11-generic"), _RDNA2),
)
_SIMDS = 4


def occupancy_bounds(
    processor: str, wavefront: int, workgroup: int, vgprs: int, sgprs: int, lds: int, vgpr_blocks: int
) -> dict[str, int]:
    """What each resource allows, with no dynamic LDS. Empty for a processor whose limits we do not know.

    `vgpr_blocks` is how many the kernel's descriptor reserves.
    """
    limits = next((limits for prefixes, limits in _LIMITS if processor.startswith(prefixes)), None)
    if limits is None or processor not in PROCESSORS or wavefront not in (32, 64):
        return {}
    width = max(1, wavefront // PROCESSORS[processor].wavefront)  # a wide wavefront takes two registers for one
    largest = align_up(max(1, workgroup), wavefront) // wavefront  # wavefronts in a workgroup
    block = 8 if wavefront == 32 or limits.vgprs == _CDNA2.vgprs else 4

    def with_vgprs(count: int) -> int:
        return max(1, limits.vgprs // align_up(max(1, count) * width, limits.granule))

    bounds = {
        "the hardware": limits.waves,
        "VGPRs": with_vgprs(vgprs),
        "SGPRs": limits.waves - sum(sgprs > step for step in limits.sgpr_steps),
        "LDS": _with_workgroups(limits.lds // lds, largest, limits, processor) if lds else limits.waves,
    }
    if (reserved := with_vgprs(vgpr_blocks * block)) < min(bounds.values()):
        bounds["its launch bounds"] = reserved
    return bounds


def _with_workgroups(most: int, largest: int, limits: _Limits, processor: str) -> int:
    """The better of the smallest and the largest workgroup, as LLVM's getOccupancyWithWorkGroupSizes has it."""
    slots, most = limits.waves * _SIMDS, max(1, most)
    barriers = 32 if PROCESSORS[processor].wavefront == 32 else 16  # a workgroup of one wavefront needs none
    of_smallest = min(most, slots)
    of_largest = largest * min(most, slots // largest, barriers if largest > 1 else slots)
    waves = of_largest if of_largest >= of_smallest else of_smallest * min(slots // of_smallest, largest)
    return max(1, align_up(waves, _SIMDS) // _SIMDS)
