"""Keeps a device link's files for `-save-temps`, under the names that clang's link gives them."""

import os
from collections.abc import Sequence

from hipcc_py.bundler.base.binary import Chunks, map_file
from hipcc_py.bundler.base.output import write_atomically
from hipcc_py.bundler.gpu.matching import SPIRV
from hipcc_py.bundler.offload.bundle import read_bundle
from hipcc_py.driver.compile.saved_temps import DEVICE, stem
from hipcc_py.linker.codegen.lld_link import LldLink
from hipcc_py.linker.inputs.device_symbols import program_for
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.interface.protocols import Driver
from hipcc_py.linker.link import LinkResult


def save_device_link(result: LinkResult, folder: str, driver: Driver) -> None:
    resolution, bundle, objects = result

    def save(name: str, contents: Chunks) -> str:
        write_atomically(path := os.path.join(folder, name), contents)
        return path

    stems = _distinct_stems([unit.file for unit in resolution.units])
    save(f"{stems[0]}-{DEVICE}.hipfb", bundle)
    if objects:
        save(f"{stems[0]}-{DEVICE}.o", [map_file(objects[0])])
    for entry in read_bundle(memoryview(b"".join(bundle))).entries:
        if (target := entry.target) and target != SPIRV:
            modules = program_for(target, resolution.units)
            named = ((name, modules.get(unit)) for name, unit in zip(stems, resolution.units, strict=True))
            inputs = [save(f"{name}-{DEVICE}-{target}.o", [module.payload()]) for name, module in named if module]
            # The real link may be split or cached, so lld's own stages come from a run of their own.
            line = driver.lld_lines([target])[target]
            if line.mode_module:
                inputs.append(save(f"modes-{DEVICE}-{target}.o", [line.mode_module]))
            link = LldLink(line._replace(argv=[*line.argv, "-save-temps"]), target, modules)
            driver.run([link.job(inputs, os.path.join(folder, code_object := f"a.out-{DEVICE}-{target}"))])
            save(code_object, [entry.payload])


def _distinct_stems(files: Sequence[InputFile]) -> list[str]:
    stems: dict[str, None] = {}
    for file in files:
        name = stem(file.place.name)
        stems[f"{name}.{len(stems)}" if name in stems else name] = None
    return list(stems)
