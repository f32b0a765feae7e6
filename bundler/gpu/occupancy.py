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
    lds_granule: int = 512  # LLVM's occupancy overlooks this, but a goal for LDS must not
    has_one_register_file: bool = False  # for VGPRs and AGPRs


_KIB = 1024
_CDNA2 = _Limits(8, 512, 8, 64 * _KIB, (100,), has_one_register_file=True)
_RDNA2 = _Limits(16, 1024, 16, 128 * _KIB)
_GCN1 = _Limits(10, 256, 4, 64 * _KIB, (48, 56, 64, 72, 80))
# The first row that has a prefix of the processor's name applies.
_LIMITS = (
    (("gfx6",), _GCN1._replace(lds=32 * _KIB)),
    (("gfx7",), _GCN1),
    (("gfx950",), _CDNA2._replace(lds=160 * _KIB, lds_granule=1280)),
    (("gfx90a", "gfx94", "gfx9-4"), _CDNA2),
    (("gfx8", "gfx9"), _GCN1._replace(sgpr_steps=(80, 88, 100))),
    (("gfx101", "gfx10-1"), _RDNA2._replace(waves=20, granule=8)),
    (("gfx1100", "gfx1101", "gfx1151", "gfx120", "gfx12-generic"), _RDNA2._replace(vgprs=1536, granule=24)),
    (("gfx103", "gfx10-3", "gfx110", "gfx115", "gfx11-generic"), _RDNA2),
)
SIMDS = 4  # of a compute unit, or from gfx10 on of a workgroup processor
DEFAULT_WORKGROUP = 1024  # the largest, for a kernel without __launch_bounds__


class Needs(NamedTuple):
    processor: str
    wavefront: int
    workgroup: int  # the largest
    vgprs: int
    sgprs: int
    lds: int  # without what a launch adds
    vgpr_blocks: int  # how many the kernel's descriptor reserves


def is_known(processor: str, wavefront: int) -> bool:
    return processor in PROCESSORS and _limits_of(processor) is not None and wavefront in (32, 64)


def _limits_of(processor: str) -> _Limits | None:
    return next((limits for prefixes, limits in _LIMITS if processor.startswith(prefixes)), None)


class Occupancy:
    """Of a kernel whose processor `is_known`."""

    def __init__(self, needs: Needs) -> None:
        limits = _limits_of(needs.processor)
        assert limits
        self.needs, self._limits = needs, limits
        self._usual_wavefront = PROCESSORS[needs.processor].wavefront
        self._width = max(1, needs.wavefront // self._usual_wavefront)  # a wide wavefront takes two registers for one
        self.bounds = {
            "the hardware": limits.waves,
            "VGPRs": self.with_vgprs(needs.vgprs),
            "SGPRs": limits.waves - sum(needs.sgprs > step for step in limits.sgpr_steps),
            "LDS": self._with_workgroups(limits.lds // needs.lds) if needs.lds else limits.waves,
        }
        block = 8 if needs.wavefront == 32 or limits.has_one_register_file else 4
        if (reserved := self.with_vgprs(needs.vgpr_blocks * block)) < min(self.bounds.values()):
            self.bounds["its launch bounds"] = reserved
        self.waves = min(self.bounds.values())

    @property
    def limited_by(self) -> tuple[str, ...]:
        if self.waves == self._limits.waves:
            return ("the hardware",)
        return tuple(resource for resource, waves in self.bounds.items() if waves == self.waves)

    def with_vgprs(self, count: int) -> int:
        return max(1, self._limits.vgprs // align_up(max(1, count) * self._width, self._limits.granule))

    def vgpr_cap(self, workgroup: int, simds: int) -> int:
        """The most VGPRs that the compiler may use, if a workgroup of this size is to fit on so many SIMDs."""
        return self._most_vgprs(align_up(self._wavefronts_in(workgroup), simds) // simds)

    def next_step(self) -> Needs | None:
        """The most that the kernel may need, to have a higher occupancy. None if using less would not give that."""
        limits, goal = self._limits, self.needs._replace(vgpr_blocks=0)
        if "VGPRs" in self.limited_by:
            goal = goal._replace(vgprs=self._most_vgprs(self.waves + 1))
        if "SGPRs" in self.limited_by:
            goal = goal._replace(sgprs=max(step for step in limits.sgpr_steps if step < goal.sgprs))
        if "LDS" in self.limited_by:
            counts = range(limits.lds // goal.lds + 1, limits.waves * SIMDS + 1)
            if count := next((each for each in counts if self._with_workgroups(each) > self.waves), None):
                goal = goal._replace(lds=limits.lds // count // limits.lds_granule * limits.lds_granule)
        return goal if Occupancy(goal).waves > self.waves else None

    def _most_vgprs(self, waves: int) -> int:
        limits = self._limits
        share = limits.vgprs // waves // limits.granule * limits.granule // self._width
        return min(share, 512 if limits.has_one_register_file else 256)  # no instruction can name more

    def _wavefronts_in(self, workgroup: int) -> int:
        return align_up(max(1, workgroup), self.needs.wavefront) // self.needs.wavefront

    def _with_workgroups(self, most: int) -> int:
        """The better of the smallest and the largest workgroup, as LLVM's getOccupancyWithWorkGroupSizes has it."""
        slots, most, largest = self._limits.waves * SIMDS, max(1, most), self._wavefronts_in(self.needs.workgroup)
        barriers = 32 if self._usual_wavefront == 32 else 16  # a workgroup of one wavefront needs none
        of_smallest = min(most, slots)
        of_largest = largest * min(most, slots // largest, barriers if largest > 1 else slots)
        waves = of_largest if of_largest >= of_smallest else of_smallest * min(slots // of_smallest, largest)
        return max(1, align_up(waves, SIMDS) // SIMDS)
