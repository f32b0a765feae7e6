"""Hands each bundle and code object of a file to the runtime, and turns its answers into findings.

The tables only say which GPUs to try and which names to ask for. The runtime gets the bundle as it is stored, and
chooses the entry itself.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from hipcc_py.bundler.base.binary import Chunks, release_pages
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import Error, FormatError
from hipcc_py.bundler.check.findings import Finding, Findings, finding
from hipcc_py.bundler.check.verdict import Verdict, is_excluded
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.files.containers import binaries
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.files.place import Place, payload_kind
from hipcc_py.bundler.gpu.matching import SPIRV, choose
from hipcc_py.bundler.gpu.processors import PROCESSORS, processors_for
from hipcc_py.bundler.gpu.targets import TargetId, target_order
from hipcc_py.bundler.host import in_bitcode
from hipcc_py.bundler.host.wrappers import KPACK_MAGIC
from hipcc_py.bundler.offload.bundle import HOST_ENTRY, write_bundle
from hipcc_py.bundler.offload.spirv import read_spirv
from hipcc_py.console.progress import progress

from .installed import installed_runtime
from .pretend_gpu import CannotLoad, usual_states
from .runtime import Answer, Failure, Request, Runtime

_MAX_HANGS = 2  # in one file on one GPU; each takes a minute, and the file has failed by then
_FIRST_WITH_SPIRV = (4, 1)  # the release of the oldest processors on which to try SPIR-V
_SPIRV_CURE = (
    "The GPU gets the SPIR-V entry, which this COMGR does not compile. "
    "Install a COMGR that is built with the SPIR-V translator, or build with --offload-arch for this GPU."
)

Plan = dict[TargetId, TargetId | None]  # each pretend GPU, and the target that the tables expect it to take


class Loaded(NamedTuple):
    """What the runtime took. Each count is summed over the GPUs."""

    runtime: str
    gpus: tuple[str, ...]
    code_objects: int
    kernels: int
    variables: int


def load_path(
    verdict: Verdict, gpus: Sequence[TargetId], exclude: Sequence[str]
) -> tuple[Loaded | None, list[Finding]]:
    """Have the installed runtime load all that the plain check has given `verdict` on."""
    try:
        runtime = Runtime([installed_runtime()])
    except CannotLoad as error:
        return None, [finding("not-loaded", error.cause, cure=error.cure)._replace(file=verdict.path)]
    with runtime:
        check = LoadCheck(runtime, gpus)
        files = (each for each in binaries(verdict.path) if not is_excluded(each.parts, exclude))
        found = check.run(files, verdict.findings, verdict.bundle_count)
    if not check.loaded.code_objects:  # then unlinked code is all that there is, and nothing was shown
        found = [each._replace(severity="error") for each in found]
    return check.loaded, found


class LoadCheck:
    """Loads files on `gpus`, or with none named, on a GPU for each of their targets."""

    def __init__(self, runtime: Runtime, gpus: Sequence[TargetId]) -> None:
        self._runtime, self._gpus = runtime, gpus
        self._used: set[str] = set()
        self._code_objects = self._kernels = self._variables = 0

    @property
    def loaded(self) -> Loaded:
        gpus = tuple(sorted(self._used, key=target_order))
        return Loaded(os.path.realpath(self._runtime.path), gpus, self._code_objects, self._kernels, self._variables)

    def run(self, files: Iterable[Binary], known: Iterable[Finding], total: int | None = None) -> list[Finding]:
        """`known` are the findings of the plain check, and `total` the number of bundles that it saw."""
        # Such a bundle goes to the runtime too, for its own words. Other files without code for a GPU are one of a set.
        lacking = (each for each in known if each.kind == "no-code-for-gpu" and each.severity == "error")
        unserved = {(each.file, number) for each in lacking for number in each.bundles}
        found: list[Finding] = []
        with progress("Loading", total, in_logs=True) as meter:
            for binary in files:
                findings, hangs = Findings(binary.name), list[TargetId]()
                for number, place in meter.counting(enumerate(_readable_places(binary.for_gpus(self._gpus)))):
                    must_serve = (binary.name, number) in unserved
                    for each, gpu in self._load_place(binary, place, must_serve, hangs):
                        findings.add(each, number, gpu)
                found += findings.all()
        return found

    def _load_place(
        self, binary: Binary, place: Place, must_serve: bool, hangs: list[TargetId]
    ) -> Iterator[tuple[Finding, TargetId | None]]:
        if not place.is_final:
            cause = "this device code is not linked yet, so the runtime was not asked"
            yield finding("not-loaded", cause, "warning", "Check the program or library that is linked from it."), None
            return
        plan = self._plan_for_gpus(place.targets, must_serve) if self._gpus else self._plan_for_targets(place.targets)
        for gpu in list(plan):
            if hangs.count(gpu) >= _MAX_HANGS:
                del plan[gpu]
                yield finding("not-loaded", "not tried, as the runtime kept hanging", cure="Mend those first."), gpu
            elif obstacle := self._runtime.obstacle(gpu):
                del plan[gpu]
                yield finding("not-loaded", obstacle.cause, cure=obstacle.cure), None
        if not plan:
            return
        is_in_archives = place.form == "kpack" and place.wrappers
        if is_in_archives and (refusal := self._kpack_refusal(binary, place, next(iter(plan)))):
            yield refusal, None
            return
        requests = {gpu: _names_in(place, target) for gpu, target in plan.items()}
        unpacked = sum(len(entry.payload) for entry in place.bundle.entries)
        for gpu, answer in self._runtime.load(_as_stored(binary, place), requests, unpacked).items():
            for failure in answer.failures:
                yield _finding_for(failure, answer, plan[gpu]), gpu
                if failure.step == "hang":
                    hangs.append(gpu)
            if not answer.failures:
                self._count(gpu, requests[gpu])

    def _plan_for_gpus(self, targets: Sequence[TargetId], must_serve: bool) -> Plan:
        """A GPU whose modes are not named is tried once for each entry that they may lead to."""
        plan: Plan = {}
        for gpu in self._gpus:
            states: dict[TargetId, TargetId] = {}
            for state in usual_states(gpu):
                if target := choose(targets, state):
                    states.setdefault(target, state)
            plan |= {state: target for target, state in states.items()}
            if must_serve and not states:
                plan[usual_states(gpu)[0]] = None
        return plan

    def _plan_for_targets(self, targets: Sequence[TargetId]) -> Plan:
        plan: Plan = {}
        for target in dict.fromkeys(targets):
            if takers := [gpu for gpu in _gpus_for(target) if choose(targets, gpu) == target]:
                plan[next((gpu for gpu in takers if not self._runtime.obstacle(gpu)), takers[0])] = target
        return plan

    def _kpack_refusal(self, binary: Binary, place: Place, gpu: TargetId) -> Finding | None:
        """Only the program itself can lead the runtime to its archives, but a runtime without kpack shows earlier."""
        request = Request(wrapper_magic=KPACK_MAGIC.decode())
        answer = self._runtime.load([binary.data[place.offset :][: 1 << 16]], {gpu: request})[gpu]
        if answer.failures and "Cannot Register fat binary" in answer.log:
            cause = f"the runtime does not read kpack archives: {answer.words(answer.failures[0])}"
            return finding("refused", cause, cure="Use a newer ROCm, or run `hipcc-py repair FILE --embed`.")
        return None

    def _count(self, gpu: TargetId, request: Request) -> None:
        self._used.add(str(gpu))
        self._code_objects += 1
        self._kernels += len(request.kernels)
        self._variables += len(request.variables)


def _readable_places(binary: Binary) -> Iterator[Place]:
    with suppress(Error):  # the plain check has reported it
        yield from binary.places()


def _gpus_for(target: TargetId) -> Iterator[TargetId]:
    """Those that can run code for a target."""
    if target == SPIRV:
        names = [each.name for each in PROCESSORS.values() if not each.members and each.since >= _FIRST_WITH_SPIRV]
    else:
        names = list(processors_for(target.processor))
    for name in names:
        yield from usual_states(target._replace(processor=name))


def _as_stored(binary: Binary, place: Place) -> Chunks:
    entries = place.bundle.entries
    if place.form == "kpack" or (not place.bundle.table_size and place.targets == [SPIRV]):
        return write_bundle([HOST_ENTRY, *entries])  # neither is loaded as the file that it is
    if not place.bundle.table_size:
        return [entries[0].payload]
    data = in_bitcode.find_fat_binary(binary.data) or binary.data
    return [data[place.offset : place.offset + place.bundle.size]]


def _names_in(place: Place, target: TargetId | None) -> Request:
    """The kernels of every note, also of one that COMGR drops, and the variables that the code object exports."""
    payload = next((each.payload for each in place.hip_entries() if target and each.target == target), None)
    if payload is None:
        return Request()
    try:
        if payload_kind(payload) == "spirv":  # which of its variables stay visible is up to COMGR
            return Request(read_spirv(payload).kernels)
        code = CodeObject(payload)
        kernels = [kernel for note in code.metadata for kernel in note.get("amdhsa.kernels", ())] or code.kernels
        symbols = (each.name for each in code.elf.symbols if each.type == elf.STT_OBJECT and each.name in code.exported)
        return Request([kernel[".name"] for kernel in kernels], [name for name in symbols if not name.endswith(".kd")])
    except FormatError:  # the plain check has reported it
        return Request()
    finally:
        release_pages(payload)


def _finding_for(failure: Failure, answer: Answer, target: TargetId | None) -> Finding:
    if failure.name:
        cause = f"the runtime does not find {failure.step} {demangle(failure.name)}: {failure.error}"
        return finding("refused", cause, symbol=failure.name)
    cure = ""
    if target == SPIRV:
        cure = _SPIRV_CURE
    elif target is None:
        cure = "Build it with --offload-arch for this GPU."
    if failure.step == "load":
        return finding("refused", f"the runtime refuses it: {answer.words(failure)}", cure=cure)
    what = "hangs on it" if failure.step == "hang" else "crashes on it"
    return finding("crashed", f"the runtime {what}: {answer.words(failure)}", cure=cure)
