"""Holds the tables by which plain `check` judges to each real runtime."""

import struct
from collections.abc import Iterator

from hipcc_py.bundler.check.verdict import check_path
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.releases import format_release, runtime_release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.loading.installed import installed_runtime
from hipcc_py.loading.pretend_gpu import usual_states
from hipcc_py.loading.runtime import Request, Runtime
from tests.support.reports import ID, bundle_of, patched
from tests.support.sandbox import GFX90A, TINY
from tests.support.toolchains import CLANG_15, CLANG_19, ROCM_7, on_toolchains

ABI_VERSION, FLAGS = 8, 48  # in the ELF header
MODE_BITS = {"": 1, "-": 2, "+": 3}


def relabelled(code: bytes, target: TargetId) -> bytes:
    """A runtime reads no instructions, so one code object serves for every target, and nothing more is compiled."""
    processor = PROCESSORS[target.processor]
    flags = processor.mach
    for feature, shift in (("xnack", 8), ("sramecc", 10)):
        if feature in processor.features:
            flags |= MODE_BITS[getattr(target, feature)] << shift
    if processor.members:  # a generic target has a version, and needs code object version 6
        flags |= 1 << 24
        code = patched(code, ABI_VERSION, b"\4")
    code = patched(code, FLAGS, struct.pack("<I", flags)).replace(b"amdhsa.target", b"amdhsa.unused")
    return bundle_of({"host-x86_64-unknown-linux-gnu-": b"", f"{ID}{target}": code})


def trials(runtime: Runtime, code: bytes, gpu: TargetId) -> Iterator[tuple[TargetId, bool]]:
    """Whether the GPU loads its own code, and each generic target of its generation; if so, also with a mode pinned."""

    def loads(target: TargetId) -> bool:
        return not runtime.load([relabelled(code, target)], {gpu: Request(["k"])})[gpu].failures

    generics = [each for each in PROCESSORS.values() if each.members and each.members[0][:-2] == gpu.processor[:-2]]
    for processor in (PROCESSORS[gpu.processor], *generics):
        yield TargetId(processor.name), (is_loaded := loads(TargetId(processor.name)))
        if is_loaded:
            pinned = (TargetId(processor.name, **{feature: mode}) for feature in processor.features for mode in "+-")
            yield from ((target, loads(target)) for target in pinned)


@on_toolchains(CLANG_15, CLANG_19, ROCM_7)
def test_check_agrees_with_the_runtime(box, monkeypatch):
    box.write("k.hip", "KERNEL(k) {}")
    box.hipcc(f"{TINY} {GFX90A} -nogpulib --genco --no-gpu-bundle-output -mcode-object-version=4 k.hip -o k.co")
    code = (box / "k.co").read_bytes()
    for name, value in box.toolchain.build_variables.items():
        monkeypatch.setenv(name, value)
    library = installed_runtime()
    rocm = format_release(runtime_release([library]))
    verdicts = {}
    with Runtime([library]) as runtime:
        for processor in (each for each in PROCESSORS.values() if not each.members):
            states = usual_states(TargetId(processor.name))
            for gpu in dict.fromkeys([states[0], states[-1]]):  # each mode is on in one and off in the other
                if runtime.obstacle(gpu):
                    break
                for target, loads in trials(runtime, code, gpu):
                    (box / "bundle").write_bytes(relabelled(code, target))
                    verdicts[f"{target} on {gpu}"] = loads, check_path(box / "bundle", [gpu], rocm).ok
    assert {trial: f"loads: {loads}" for trial, (loads, passes) in verdicts.items() if loads != passes} == {}
    outcomes = [loads for loads, _ in verdicts.values()]
    assert outcomes.count(True) > 40 and outcomes.count(False) > 40
