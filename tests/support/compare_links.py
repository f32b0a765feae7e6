"""Compares the split link of each seeded program with its whole link, with the toolchain that hipcc-py finds.

    python -m tests.support.compare_links FIRST_SEED LAST_SEED

It calls the code generator itself, as the rest of a link would take two thirds of the time.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.code_object import fingerprints
from hipcc_py.bundler.elf.elf import Elf
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.offload.bundle import Entry, pack_bundle
from hipcc_py.driver.link.link_services import LinkServices
from hipcc_py.driver.options.command_line import CommandLine
from hipcc_py.driver.plan.session import open_session
from hipcc_py.linker.codegen import generate, partitions, split
from hipcc_py.linker.inputs.device_symbols import program_for
from hipcc_py.linker.inputs.inputs import Inputs
from hipcc_py.linker.registration.fat_binary import entries_for
from hipcc_py.toolchain.discovery import find_toolchain
from tests.support import fat_binary, rdc_programs
from tests.support.machine_code import profile

TARGET = TargetId("gfx90a")
SEEDS_PER_SESSION = 50  # its scratch files stay until it ends


def compile_units(clang, seed, folder):
    """The bitcode file of each unit."""
    level = random.Random(seed).choice(["-O3", "-O3", "-O2", "-O2 -g", "-O1", "-Os"]).split()
    tiny = ["-nogpuinc", "-nogpulib", "-include", Path(__file__).with_name("tiny_hip.h")]
    device = ["-fgpu-rdc", f"--offload-arch={TARGET}", "--cuda-device-only", "--no-gpu-bundle-output", "-emit-llvm"]
    paths = []
    for name, source in rdc_programs.program(seed).items():
        (folder / f"{name}.hip").write_text(source)
        paths.append(folder / f"{name}.bc")
        command = [clang, *tiny, *device, *level, "-fgpu-allow-device-init", "-w", "-c", f"{name}.hip", "-o", paths[-1]]
        subprocess.run(command, cwd=folder, check=True)
    return paths


def compare(seed, services, clang, folder):
    """How the split link differs from the whole one; None if the program is not split."""
    inputs, units = Inputs(), []
    for path in compile_units(clang, seed, folder):
        path.write_bytes(pack_bundle([Entry(f"hip-amdgcn-amd-amdhsa--{TARGET}", memoryview(path.read_bytes()))]))
        units += inputs.object(str(path)).units
    program = program_for(TARGET, units)
    files = generate.BitcodeFiles(services.executor)
    link = generate.LldLink(services.lld_lines([TARGET])[TARGET], TARGET, program)
    if not (in_parts := split.link_in_parts(split.plan_splits([link], files, services), files, services)):
        return None
    whole, _ = generate._link_whole([link], files, services)
    for name, code in (("split", in_parts), ("whole", whole)):
        (folder / name).write_bytes(pack_bundle(entries_for({TARGET: code[link]})))
    ours, theirs = (facts(folder / name) for name in ("split", "whole"))
    return sorted(key for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key))


def facts(path):
    """By kind and name. A kernel that has lost a load or a store reaches fewer symbols."""
    (entry,), (instructions, metadata, variables) = fat_binary.entries(path), profile(path)
    layout = fingerprints._NamedAddresses(Elf(memoryview(entry.image)))
    found = {("copies", name): count for (_, name), count in variables.items()}
    for symbol in (each for each in layout.symbols if (str(TARGET), each.name) in instructions):
        fields = dict(metadata[str(TARGET), symbol.name])
        registers = [fields.pop(name) for name in (".sgpr_count", ".vgpr_count")]
        reached = {layout._name_at(address).partition(b"+")[0] for address, _ in layout._distances(symbol)}
        found["needs", symbol.name] = fields, reached
        found["schedule", symbol.name] = instructions[str(TARGET), symbol.name], registers
    return found


def verdict(differences):
    """Near a variable that is only declared in its part, LLVM may order the same accesses otherwise."""
    if differences is None:
        return "whole"
    if any(kind != "schedule" for kind, _ in differences):
        return "different"
    return "rescheduled" if differences else "equal"


def main(first, last):
    os.environ["HIPCC_PY_CACHE"] = "off"
    partitions.SMALLEST_WORTH_A_JOB, partitions.LARGEST_WANTED = 0, 1  # every group by itself
    toolchain, tally = find_toolchain(), Counter()
    for start in range(first, last + 1, SEEDS_PER_SESSION):
        with open_session(CommandLine(["-fgpu-rdc", "-nogpulib"]), toolchain) as session:
            for seed in range(start, min(start + SEEDS_PER_SESSION, last + 1)):
                with tempfile.TemporaryDirectory() as folder:
                    try:
                        differences = compare(seed, LinkServices(session), toolchain.clang, Path(folder))
                    except Error as error:
                        differences = [("failure", str(error))]
                tally[verdict(differences)] += 1
                if differences:
                    print(f"seed {seed}: {differences}", file=sys.stderr, flush=True)
    print(json.dumps(tally))
    return bool(tally["different"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
