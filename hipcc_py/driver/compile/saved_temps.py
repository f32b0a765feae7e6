"""`-save-temps` in a link. A compile's files are clang's own; these get the names that clang's link gives them."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hipcc_py.bundler.base.binary import Chunks, map_file
from hipcc_py.bundler.base.output import write_atomically
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE
from hipcc_py.bundler.offload.bundle import read_bundle
from hipcc_py.driver.options.command_line import CommandLine
from hipcc_py.driver.plan.passes import triple_of
from hipcc_py.driver.plan.steps import Kind, Step
from hipcc_py.linker.interface.protocols import Driver

if TYPE_CHECKING:
    from hipcc_py.linker.inputs.objects import InputFile
    from hipcc_py.linker.resolve.resolution import Resolution

SAVE_TEMPS = ("-save-temps", "--save-temps", "-save-temps=", "--save-temps=")
DEVICE = f"hip-{GPU_TRIPLE}"


def temps_folder(line: CommandLine) -> str | None:
    argument = line.last(*SAVE_TEMPS)
    if argument is None:
        return None
    return os.path.dirname(line.value("-o") or "") if argument.value == "obj" else ""


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def save_object(path: str, steps: Sequence[Step], folder: str) -> None:
    """The object that `steps` compiled for a link in the same call."""
    hosts = [step for step in steps if step.kind is Kind.HOST_PASS]
    is_hip = hosts and any(step.kind is Kind.DEVICE_PASS for step in steps)
    name = f"{stem(path)}-host-{triple_of(hosts[-1])}.o" if is_hip else f"{stem(path)}.o"
    write_atomically(os.path.join(folder, name), [map_file(path)])


def save_device_link(
    resolution: "Resolution", bundle: Chunks, objects: Sequence[str], folder: str, driver: Driver
) -> None:
    from hipcc_py.linker.codegen.lld_link import LldLink
    from hipcc_py.linker.inputs.device_symbols import program_for

    def save(name: str, contents: Chunks) -> str:
        write_atomically(path := os.path.join(folder, name), contents)
        return path

    stems = _distinct_stems([unit.file for unit in resolution.units])
    save(f"{stems[0]}-{DEVICE}.hipfb", bundle)
    for path in objects[:1]:
        save(f"{stems[0]}-{DEVICE}.o", [map_file(path)])
    for entry in read_bundle(memoryview(b"".join(bundle))).entries:
        if target := entry.target:
            modules = program_for(target, resolution.units)
            named = ((name, modules.get(unit)) for name, unit in zip(stems, resolution.units, strict=True))
            inputs = [save(f"{name}-{DEVICE}-{target}.o", [module.payload()]) for name, module in named if module]
            # The real link may be split or cached, so lld's own stages come from a run of their own.
            line = driver.lld_lines([target])[target]
            inputs += [save(f"modes-{DEVICE}-{target}.o", [line.mode_module])] if line.mode_module else []
            link = LldLink(line._replace(argv=[*line.argv, "-save-temps"]), target, modules)
            driver.run([link.job(inputs, os.path.join(folder, code_object := f"a.out-{DEVICE}-{target}"))])
            save(code_object, [entry.payload])


def _distinct_stems(files: Sequence["InputFile"]) -> list[str]:
    stems: dict[str, None] = {}
    for file in files:
        name = stem(file.place.name)
        stems[f"{name}.{len(stems)}" if name in stems else name] = None
    return list(stems)
