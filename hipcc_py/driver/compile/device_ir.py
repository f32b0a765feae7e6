"""Turns a link's `.bc` or `.ll` input that holds device code into an object for the device link.

Clang takes any IR for the host's, unless it comes in a bundle.
"""

import os
import re
from collections.abc import Sequence
from functools import partial

from hipcc_py.bundler.base.binary import decode, map_file
from hipcc_py.bundler.base.errors import printable, reading
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE, TargetId, is_gpu_triple
from hipcc_py.bundler.host.relocatable import is_bare
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.module_target import read_target
from hipcc_py.bundler.offload import bundle, text_bundle
from hipcc_py.bundler.offload.bundle import Entry
from hipcc_py.console.errors import UsageError
from hipcc_py.driver.plan.session import Session
from hipcc_py.driver.plan.steps import Kind, Step, own_step
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn


def steps_for_device_ir(path: str, targets: Sequence[TargetId], session: Session) -> list[Step]:
    """No steps if the file is the host's alone."""
    if not os.path.isfile(path):
        return []
    with reading(path, "build it again"):
        data = map_file(path)
        if not (is_bare(data) or text_bundle.is_text_bundle(data) or is_gpu_triple(_triple_of(data))):
            return []
    perform = partial(_write_object, targets, session.toolchain.clang)
    return [own_step(Kind.BUNDLE, "bundle device IR", perform, [path], "object.o")]


def _write_object(targets: Sequence[TargetId], clang: str, job: Job, spawn: Spawn) -> Outcome:
    source, output = job.inputs[0], job.outputs[0]
    if is_bare(data := map_file(source)):
        write_chunks(output, [data])
        return Outcome()
    entries = []
    with reading(source, "build it again"):
        modules = text_bundle.read_text_bundle(data) if text_bundle.is_text_bundle(data) else [Entry("", data)]
        for name, module in modules:
            if not bitcode.is_bitcode(module):
                write_chunks(text := f"{output}.ll", [module])
                options = ["-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-nogpulib", "-w", "-o", "-"]
                assembled = spawn(Job([clang, f"--target={_triple_of(module)}", *options, text]))
                if assembled.status:
                    return assembled._replace(stdout=b"").with_names({text: printable(source)})
                module = memoryview(assembled.stdout)
            entries += [Entry(name, module)] if name else _entries_for(module, targets, source)
    write_chunks(output, bundle.write_bundle(entries, 1))
    return Outcome()


def _entries_for(module: memoryview, targets: Sequence[TargetId], source: str) -> list[Entry]:
    """A module that names no processor, as a device library, serves every target."""
    if not (served := list(filter(None, [read_target(module)])) or targets):
        raise UsageError(f"{printable(source)} names no processor; name the link's targets with --offload-arch")
    return [Entry(f"hip-{GPU_TRIPLE}--{target}", module) for target in served]


def _triple_of(module: memoryview) -> str:
    if bitcode.is_bitcode(module):
        return bitcode.read_module(module).triple
    match = re.search(rb'(?m)^\s*target triple\s*=\s*"([\w.-]*)"', module)
    return decode(match[1]) if match else ""
