"""Reads a `clang -cc1` command, which both of clang's offload drivers plan alike."""

from collections.abc import Sequence

from hipcc_py.bundler.gpu.targets import FEATURES, TargetId, processor_in
from hipcc_py.console.errors import UsageError

from .steps import File, Kind, Step, Use, with_files

_FILES = {
    "-o": Use.OUTPUT,
    "-dependency-file": Use.DEPFILE,
    **dict.fromkeys(("-fcuda-include-gpubinary", "-foffload-include-binary", "-fembed-offload-object="), Use.EMBEDDED),
    **dict.fromkeys(
        ("-serialize-diagnostic-file", "-opt-record-file", "-split-dwarf-output", "-stack-usage-file"), Use.SIDE_OUTPUT
    ),
}


def read_pass(argv: Sequence[str]) -> Step | None:
    if argv[1:2] != ["-cc1"]:
        return None
    if any(word.startswith("-working-directory") for word in argv):
        raise UsageError("-working-directory reaches clang by a way that hipcc-py cannot follow; give it directly")
    words = [*with_files(argv[:-1], _FILES), File(Use.INPUT, argv[-1])]
    if "-fcuda-is-device" in argv:
        return Step(Kind.DEVICE_PASS, words, _target_of(argv))
    return Step(Kind.HOST_PASS, words)


def triple_of(step: Step) -> str:
    return _values_of("-triple", step.argv)[-1]


def _target_of(argv: Sequence[str]) -> str:
    """Clang 24 leaves the processor to the triple, and says `-mno-xnack` for `-target-feature -xnack`."""
    triple, features = _values_of("-triple", argv)[-1], _values_of("-target-feature", argv)
    processor = next(reversed(_values_of("-target-cpu", argv)), None) or processor_in(triple) or "amdgcnspirv"
    modes = {
        feature: mode
        for feature in FEATURES
        for mode, flag in (("+", f"-m{feature}"), ("-", f"-mno-{feature}"))
        if flag in argv or mode + feature in features
    }
    return str(TargetId(processor, **modes))


def _values_of(option: str, argv: Sequence[str]) -> list[str]:
    return [argv[place + 1] for place, word in enumerate(argv[:-1]) if word == option]
