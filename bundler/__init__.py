"""Reading and checking AMD GPU fat binaries. `docs/library.md` is the manual.

    from hipcc_py import bundler

    for finding in bundler.check_path("librocrand.so", gpus=["gfx90a:xnack-"], rocm="6.3").findings:
        print(finding.cause)

Only the names in `__all__` are public. Every compile imports this package, so they are loaded on first use.
"""

TYPE_CHECKING = False  # as in `typing`, without importing it

if TYPE_CHECKING:
    from .bundle import Entry, pack_bundle, unpack_bundle
    from .comparison import Difference, compare
    from .device_code import DeviceCode, iter_device_code
    from .errors import Error, FormatError, TargetError
    from .findings import Finding
    from .kernels import Kernel, list_kernels
    from .rocminfo import read_gpus
    from .summary import BundleSummary, EntrySummary, FileSummary, TargetSummary, summarize
    from .targets import TargetId, parse_target
    from .verdict import Verdict, check_path

__all__ = [
    "BundleSummary",
    "DeviceCode",
    "Difference",
    "Entry",
    "EntrySummary",
    "Error",
    "FileSummary",
    "Finding",
    "FormatError",
    "Kernel",
    "TargetError",
    "TargetId",
    "TargetSummary",
    "Verdict",
    "check_path",
    "compare",
    "iter_device_code",
    "list_kernels",
    "pack_bundle",
    "parse_target",
    "read_gpus",
    "summarize",
    "unpack_bundle",
]

_MODULES = "errors targets bundle rocminfo findings device_code summary kernels comparison verdict".split()

if not TYPE_CHECKING:  # a type checker would take this to mean that every name exists

    def __getattr__(name):
        from importlib import import_module

        for module in _MODULES if name in __all__ else ():  # the cheapest first
            if value := getattr(import_module(f".{module}", __name__), name, None):
                return globals().setdefault(name, value)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return list(__all__)
