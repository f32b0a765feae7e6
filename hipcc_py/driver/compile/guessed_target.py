"""Refuses device code that would be built for clang's default target, which is hardly ever the user's GPU.

Only clang knows whether a source has device code, so the passes run, and their outputs are read before any is kept.
"""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.symbol_names import CUID
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.host.relocatable import Relocatable
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.console.errors import UsageError
from hipcc_py.driver.options.target_sources import VARIABLE
from hipcc_py.driver.plan.session import Session
from hipcc_py.driver.plan.steps import File, Kind, Step, Use
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

KIND = "guessed-target"
_HOW_TO_NAME_ONE = (
    f"Name your GPU's, as in --offload-arch=gfx90a, {VARIABLE}=gfx90a or, for CMake, -DCMAKE_HIP_ARCHITECTURES=gfx90a."
)
_BINARY_ACTIONS = ("-emit-obj", "-emit-llvm-bc")
_TEXT_ACTIONS = ("-S", "-emit-llvm")
# How a host object hands its kernels and variables to the runtime, under the classic driver and the new one.
_REGISTRATIONS = ("__hipRegisterFatBinary", ".offloading.entry.", ".omp_offloading.entry.")
_OUTPUT_OF_TRY_COMPILE = re.compile(r"(.*/)?CMakeFiles/cmTC_[0-9a-f]+\.dir/.*")


def device_targets(steps: Sequence[Step]) -> list[str]:
    return list(dict.fromkeys(step.target for step in steps if step.kind is Kind.DEVICE_PASS))


def is_guess(steps: Sequence[Step], command: Sequence[str], session: Session) -> bool:
    """Whether the steps that clang planned for a command without --offload-arch are for its default target."""
    targets = device_targets(steps)
    if len(targets) != 1 or not targets[0].startswith("gfx"):
        return False
    # A configuration file may have named it. Unlike clang's default, it then stays when another is named.
    other = "gfx900" if targets[0].startswith("gfx906") else "gfx906"
    (replanned,) = session.planner.plan([[command[0], f"--offload-arch={other}", *command[1:]]], quiet=True)
    return device_targets(replanned) == [other]


def accepts_guess(session: Session) -> bool:
    """CMake's try_compile asks what the compiler can do. It throws the output away, and would remember a refusal."""
    return KIND in session.policy.ignored or bool(_OUTPUT_OF_TRY_COMPILE.fullmatch(session.line.value("-o") or ""))


def refusing_device_code(steps: list[Step], planned: Sequence[Step], source: str, session: Session) -> list[Step]:
    """`steps`, with one that fails if the source has device code. `planned` are the same steps, as clang gave them."""
    passes = _deciding_passes(planned)
    if not passes:
        return steps
    (target,) = device_targets(planned)
    steps = [_explaining_failure(step, target) if step.kind is Kind.DEVICE_PASS else step for step in steps]
    place = _place_of_check(steps, passes)
    before, after = steps[:place], steps[place:]
    written = {path for step in before for path in step.outputs} - {os.devnull}
    readable = []
    for step in passes:
        if not (step.has(*_BINARY_ACTIONS) and step.outputs[0] in written):
            step = _as_bitcode(step, session)
            before.append(step)
        readable.append(step)
    files = [File(Use.INPUT, step.outputs[0]) for step in readable]
    refuse = partial(_refuse, [step.kind for step in readable], source, target)
    return [*before, Step(Kind.OTHER, ["hipcc-py", "(look for device code)", *files], perform=refuse), *after]


def _deciding_passes(steps: Sequence[Step]) -> list[Step]:
    """The passes whose outputs tell. There are none if no device code is generated, as under -E or --cuda-host-only."""
    generating = [step for step in steps if step.has(*_BINARY_ACTIONS, *_TEXT_ACTIONS) and step.outputs]
    device = [step for step in generating if step.kind is Kind.DEVICE_PASS][:1]
    host = [step for step in generating if step.kind is Kind.HOST_PASS and step.has("-aux-triple")][:1]
    if not device:
        return []
    if host and not device[0].has("-fgpu-rdc"):  # clang embeds no device code unless the host registers some
        return host
    return device + host


def _place_of_check(steps: Sequence[Step], passes: Sequence[Step]) -> int:
    """Outputs are kept only if all goes well. What is printed stays, as do side outputs, so the check comes first."""
    sources = {path for step in passes for path in step.paths(Use.INPUT)} - {"-"}
    if any(sources.intersection(step.outputs) for step in steps):  # as under -save-temps, which asks for what stays
        return len(steps)
    lasting = (number for number, step in enumerate(steps) if "-" in step.outputs or step.files(Use.SIDE_OUTPUT))
    return next(lasting, len(steps))


def _as_bitcode(step: Step, session: Session) -> Step:
    """The pass once more, for an output that we can read. It says nothing that the real one does not say."""
    words = ["-emit-llvm-bc" if word in _BINARY_ACTIONS + _TEXT_ACTIONS else word for word in step.words]
    step = step._replace(words=words).with_options("-w").with_path(Use.EMBEDDED, os.devnull)
    step = step.with_path(Use.DEPFILE, os.devnull).with_path(Use.SIDE_OUTPUT, session.runner.scratch_path("unused"))
    return step.with_path(Use.OUTPUT, session.runner.scratch_path("probe.bc"))


def _refuse(kinds: Sequence[Kind], source: str, target: str, job: Job, _: Spawn) -> Outcome:
    for kind, path in zip(kinds, job.argv[2:], strict=True):
        has_device_code = _defines_device_code if kind is Kind.DEVICE_PASS else _registers_device_code
        if has_device_code(map_file(path)):
            raise UsageError(
                f"{source} has device code, but no target is named and no AMD GPU was found.\n  {_HOW_TO_NAME_ONE}\n"
                f"  To build for clang's guess, {target}, add --hipcc-ignore={KIND}."
            )
    return Outcome()


def _registers_device_code(host_output: memoryview) -> bool:
    symbols = Relocatable(host_output).host_symbols
    return any(name.startswith(_REGISTRATIONS) for name in symbols.defined | symbols.undefined)


def _defines_device_code(device_output: memoryview) -> bool:
    """Every unit has its cuid, and the weak helpers of HIP's headers, whose names are reserved."""
    return any(not name.startswith("__" if is_weak else CUID) for name, is_weak in _definitions(device_output))


def _definitions(device_output: memoryview) -> Iterator[tuple[str, bool]]:
    """The name of each visible definition, and whether it is weak."""
    if bitcode.is_bitcode(device_output):
        yield from ((each.name, each.weak) for each in bitcode.read_module(device_output).symbols if each.defined)
        return
    for symbol in elf.Elf(device_output).symbols:
        if symbol.defined and symbol.bind != elf.STB_LOCAL:
            yield symbol.name, symbol.bind == elf.STB_WEAK


def _explaining_failure(step: Step, target: str) -> Step:
    """Code that needs a later GPU does not get as far as the refusal."""
    note = f"hipcc-py: note: no target is named, so that was for clang's guess, {target}.\n  {_HOW_TO_NAME_ONE}\n"

    def add_note(_: Job, outcome: Outcome) -> Outcome:
        return outcome._replace(stderr=outcome.stderr + note.encode()) if outcome.status == 1 else outcome

    return step.followed_by(add_note)
