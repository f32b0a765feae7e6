"""Lists AMD's GPU processors: their ELF machine numbers, features, and the first ROCm that knows each."""

from typing import NamedTuple

from .releases import Release


def processor_name(major: int, minor: int, stepping: int) -> str:
    """gfx90a for version 9.0.10."""
    return f"gfx{major}{minor:x}{stepping:x}"


class Processor(NamedTuple):
    name: str
    mach: int  # the low byte of a code object's e_flags
    features: tuple[str, ...]  # the modes that a target ID may pin down
    wavefront: int  # the default size
    since: Release
    members: tuple[str, ...] = ()  # of a generic target: the processors to which the runtime gives its code
    # Those that could run it too. The runtime adds a GPU's modes to the generic name that it asks for, and fails if
    # the generic target lacks one of them: see TargetToGeneric in its hip_fatbin.cpp.
    unserved: tuple[str, ...] = ()


_XNACK = ("xnack",)
_BOTH = ("sramecc", "xnack")
_ANCIENT = (3, 0)
_CLANG_23, _CLANG_24 = (7, 14), (10, 1)  # the first releases that ship them


def _family(machs: str, features: tuple[str, ...], wavefront: int, since: Release) -> list[Processor]:
    pairs = (pair.split("=") for pair in machs.split())
    return [Processor(f"gfx{number}", int(mach, 16), features, wavefront, since) for number, mach in pairs]


def _generic(name: str, mach: int, features: tuple[str, ...], wavefront: int, members: str) -> Processor:
    return Processor(name, mach, features, wavefront, (6, 4), tuple(f"gfx{number}" for number in members.split()))


PROCESSORS = {
    processor.name: processor
    for processor in (
        *_family("600=20 601=21 602=3a 700=22 701=23 702=24 703=25 704=26 705=3b", (), 64, _ANCIENT),
        *_family("802=29 803=2a 805=3c", (), 64, _ANCIENT),
        *_family("801=28 810=2b 900=2c 902=2d 904=2e 909=31 90c=32", _XNACK, 64, _ANCIENT),
        *_family("906=2f 908=30", _BOTH, 64, _ANCIENT),
        *_family("90a=3f", _BOTH, 64, (4, 2)),
        *_family("940=40", _BOTH, 64, (5, 2)),
        *_family("941=4b 942=4c", _BOTH, 64, (5, 7)),
        *_family("950=4f", _BOTH, 64, (6, 4)),
        *_family("1010=33 1011=34 1012=35", _XNACK, 32, _ANCIENT),
        *_family("1013=42", _XNACK, 32, (4, 5)),
        *_family("1030=36 1031=37 1032=38 1033=39", (), 32, (4, 1)),
        *_family("1034=3e 1035=3d", (), 32, (4, 5)),
        *_family("1036=45", (), 32, (5, 2)),
        *_family("1100=41 1101=46 1102=47 1103=44", (), 32, (5, 3)),
        *_family("1150=43 1151=4a", (), 32, (6, 1)),
        *_family("1200=48 1201=4e", (), 32, (6, 2)),
        *_family("1152=55", (), 32, (6, 3)),
        *_family("1153=58", (), 32, (6, 4)),
        *_family("1154=57 1170=5d 1171=5e 1172=5c 1310=50", (), 32, _CLANG_23),
        # Clang 22 gives these no mode, 23 sramecc and 24 xnack. Files from each must be read.
        *_family("1250=49 1251=5a", _BOTH, 32, _CLANG_23),
        *_family("1250-strict=eb", _BOTH, 32, _CLANG_24),
        _generic("gfx9-generic", 0x51, _XNACK, 64, "900 902 904 909 90c")._replace(unserved=("gfx906",)),
        _generic("gfx9-4-generic", 0x5F, _BOTH, 64, "942 950"),
        _generic("gfx10-1-generic", 0x52, _XNACK, 32, "1010 1011 1012 1013"),
        _generic("gfx10-3-generic", 0x53, (), 32, "1030 1031 1032 1033 1034 1035 1036"),
        _generic("gfx11-generic", 0x54, (), 32, "1100 1101 1102 1103 1150 1151 1152 1153 1154"),
        _generic("gfx11-7-generic", 0x62, (), 32, "1170 1171 1172")._replace(since=_CLANG_23),
        _generic("gfx12-generic", 0x59, (), 32, "1200 1201"),
        _generic("gfx12-5-generic", 0x5B, _BOTH, 32, "1250 1251")._replace(since=_CLANG_23),
        _generic("gfx13-generic", 0x63, (), 32, "1310")._replace(since=_CLANG_23),
    )
}
BY_MACH = {processor.mach: processor for processor in PROCESSORS.values()}


def processors_for(name: str) -> tuple[str, ...]:
    """Those that the runtime gives code of this name to: the members of a generic target, or else the one named."""
    return (PROCESSORS[name].members if name in PROCESSORS else ()) or (name,)


# Code names that clang takes in place of a gfx number.
ALIASES = {
    alias: name
    for name, aliases in {
        "gfx600": "tahiti",
        "gfx601": "pitcairn verde",
        "gfx602": "hainan oland",
        "gfx700": "kaveri",
        "gfx701": "hawaii",
        "gfx703": "kabini mullins",
        "gfx704": "bonaire",
        "gfx801": "carrizo",
        "gfx802": "iceland tonga",
        "gfx803": "fiji polaris10 polaris11",
        "gfx805": "tongapro",
        "gfx810": "stoney",
    }.items()
    for alias in aliases.split()
}
