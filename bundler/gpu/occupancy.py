"""Computes how many wavefronts of a kernel one SIMD can hold at once, by the rules of LLVM's AMDGPU back end.

Vector registers, scalar registers (before gfx10) and LDS may run out, and only whole workgroups fit.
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
    processor: str, wavefront: int, workgroup: int, vgprs: int, sgprs: int, lds: int
) -> dict[str, int]:
    """What each resource allows, with no dynamic LDS. Empty for a processor whose limits we do not know."""
    limits = next((limits for prefixes, limits in _LIMITS if processor.startswith(prefixes)), None)
    if limits is None or processor not in PROCESSORS or wavefront not in (32, 64):
        return {}
    width = max(1, wavefront // PROCESSORS[processor].wavefront)  # a wide wavefront takes two registers for one
    waves_per_workgroup = align_up(max(1, workgroup), wavefront) // wavefront
    barriers = 32 if PROCESSORS[processor].wavefront == 32 else 16  # a workgroup of one wavefront needs none
    workgroups = limits.waves * _SIMDS // waves_per_workgroup

    def per_simd(count: int) -> int:
        return max(1, align_up(count * waves_per_workgroup, _SIMDS) // _SIMDS)

    return {
        "the hardware": limits.waves,
        "VGPRs": max(1, limits.vgprs // align_up(max(1, vgprs) * width, limits.granule)),
        "SGPRs": limits.waves - sum(sgprs > step for step in limits.sgpr_steps),
        "LDS": per_simd(limits.lds // lds) if lds else limits.waves,
        "the workgroup's size": per_simd(min(workgroups, barriers) if waves_per_workgroup > 1 else workgroups),
    }
