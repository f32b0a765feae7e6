"""Reads and checks AMD GPU fat binaries. `docs/library.md` is the manual.

    from hipcc_py import bundler

    for finding in bundler.check_path("librocrand.so", gpus=["gfx90a:xnack-"], rocm="6.3").findings:
        print(finding.cause)

Only the names in `__all__` are public. Every compile imports this package, so they are loaded on first use.
"""

from importlib import import_module

TYPE_CHECKING = False  # as in `typing`, without importing it

if TYPE_CHECKING:
    from .base.errors import Error, FormatError, TargetError
    from .check.baseline import without_known
    from .check.findings import Finding
    from .check.verdict import Verdict, check_path
    from .code_object.instruction_counts import InstructionCounts
    from .files.device_code import DeviceCode, iter_device_code
    from .gpu.rocminfo import read_gpus
    from .gpu.targets import TargetId, parse_target
    from .offload.bundle import Entry, pack_bundle, unpack_bundle
    from .report.advice import Advice
    from .report.comparison import Difference, compare
    from .report.kernel_details import Argument, KernelDetails, describe_kernel
    from .report.kernels import Kernel, list_kernels
    from .report.matrix import gpu_matrix
    from .report.names import AmbiguousName
    from .report.sizes import Sizes, list_sizes
    from .report.summary import BundleSummary, EntrySummary, FileSummary, TargetSummary, summarize

__all__ = [
    "Advice",
    "AmbiguousName",
    "Argument",
    "BundleSummary",
    "DeviceCode",
    "Difference",
    "Entry",
    "EntrySummary",
    "Error",
    "FileSummary",
    "Finding",
    "FormatError",
    "InstructionCounts",
    "Kernel",
    "KernelDetails",
    "Sizes",
    "TargetError",
    "TargetId",
    "TargetSummary",
    "Verdict",
    "check_path",
    "compare",
    "describe_kernel",
    "gpu_matrix",
    "iter_device_code",
    "list_kernels",
    "list_sizes",
    "pack_bundle",
    "parse_target",
    "read_gpus",
    "summarize",
    "unpack_bundle",
    "without_known",
]

_MODULES = (
    "base.errors gpu.targets offload.bundle gpu.rocminfo check.findings files.device_code report.summary "
    "report.kernels report.comparison check.verdict check.baseline report.sizes report.matrix "
    "report.kernel_details"
).split()

if not TYPE_CHECKING:  # a type checker would take this to mean that every name exists

    def __getattr__(name):
        if name in __all__:
            for module in _MODULES:  # the cheapest first
                if value := getattr(import_module(f".{module}", __name__), name, None):
                    return globals().setdefault(name, value)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return list(__all__)
