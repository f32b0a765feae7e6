"""Changes clang's plan for one source so as to save time and leave the result as it was."""

import os
import re
from functools import partial

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION, with_device_code
from hipcc_py.bundler.offload import offload_binary, section_bundle
from hipcc_py.bundler.offload.bundle import Entry
from hipcc_py.driver.options import cmake_headers, settings
from hipcc_py.driver.plan import classic, new_driver
from hipcc_py.driver.plan.session import Session
from hipcc_py.driver.plan.steps import Kind, Step, Use, own_step
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

from . import device_links
from .bundling import is_fat_binary
from .passes import files_read
from .passes.cc1 import Cc1
from .passes.context import Context, Settings
from .pipeline import Pipeline

_PLACEHOLDER = b"fat binary"
_CMAKES_PROBE = re.compile(r"/CMakeFiles/(CMakeTmp|CMakeScratch|.*/CompilerId\w+)/|/Modules/CMake\w+\.\w+$")


def with_named_header(steps: list[Step], session: Session) -> list[Step]:
    """Each pass over HIP source gets one more -include, after all the others, if it can see that header."""
    header = settings.precompile(session.line)
    if header in settings.PRECOMPILE_MODES:
        return steps
    return [_including(header, step, session) if step.is_pass else step for step in steps]


def context_for(steps: list[Step], session: Session) -> Context:
    toolchain, precompile = session.toolchain, settings.precompile(session.line)
    if precompile not in settings.PRECOMPILE_MODES and not any(step.has(precompile) for step in steps):
        precompile = "toolchain"
    if precompile == "toolchain" and cmake_headers.named_header(session.line):
        precompile = cmake_headers.HEADER
    links_bitcode = any(step.kind is Kind.DEVICE_LINK and new_driver.is_wrapped(step) for step in steps)
    tools = _tools_for_parts(steps, session)
    chosen = Settings(toolchain.hip_path, toolchain.traits.major, precompile, tools, links_bitcode)
    return Context(chosen, session.runner, session.cache, session.digests, session.launcher)


def with_fewer_waits(steps: list[Step], session: Session) -> list[Step]:
    steps = [_bundled_here(step, session) for step in steps]
    return [each for step in steps for each in _host_pass_at_once(step, steps, session)]


def through_pipeline(steps: list[Step], context: Context) -> tuple[list[Step], Pipeline, dict[str, bytes]]:
    """The steps with their shortcuts, the pipeline of their passes, and what each target's pass will have said."""
    passes = {place: Cc1.read(step.argv, context.traits) for place, step in enumerate(steps) if step.is_pass}
    for place, cc1 in passes.items():
        if context.store and not cc1.obstacle:
            passes[place] = files_read.listing(cc1, context.scratch_path)
    pipeline, said = Pipeline(list(passes.values()), context), dict[str, bytes]()

    def run(cc1: Cc1, target: str, job: Job, spawn: Spawn) -> Outcome:
        outcome = pipeline.run_pass(cc1, lambda command: spawn(command._replace(stdin=command.stdin or job.stdin)))
        said[target] = said.get(target, b"") + outcome.stderr
        return outcome

    changed = [device_links.with_shortcuts(step, context) for step in steps]
    for place, cc1 in passes.items():
        changed[place] = steps[place]._replace(perform=partial(run, cc1, steps[place].target))
    return changed, pipeline, said


def _tools_for_parts(steps: list[Step], session: Session) -> str:
    """Their folder, if code may be generated in parts. We must write the bundle, as that merges the parts' metadata."""
    device = next((step for step in steps if step.kind is Kind.DEVICE_PASS and step.has("-emit-obj")), None)
    if device is None or not any(map(is_fat_binary, steps)) or settings.split(session.line) == "whole":
        return ""
    folder = os.path.dirname(os.path.realpath(device.argv[0]))
    has_tools = all(os.access(f"{folder}/{name}", os.X_OK) for name in ("llvm-dis", "llvm-extract", "opt", "lld"))
    return folder if has_tools and session.toolchain.traits.generates_apart else ""


def _including(header: str, step: Step, session: Session) -> Step:
    cc1 = Cc1.read(step.argv, session.toolchain.traits)
    if cc1.language != "hip" or _CMAKES_PROBE.search(os.path.abspath(cc1.source)):
        return step
    if not any(os.path.isfile(os.path.join(folder, header)) for folder in (".", *cc1.searched_folders)):
        session.runner.timeline.decline(f"no named header: {header} is not on the include path")
        return step
    return step._replace(words=[*step.words[:-3], "-include", header, *step.words[-3:]])


def _host_pass_at_once(step: Step, steps: list[Step], session: Session) -> list[Step]:
    """The host pass only copies the device code. Given a placeholder, it need not wait for the device passes."""
    embedded = step.files(Use.EMBEDDED)
    if len(embedded) != 1 or not step.has("-emit-obj") or Cc1.read(step.argv, session.toolchain.traits).obstacle:
        return [step]  # under a sanitizer, for one, the host's code depends on the fat binary's size
    if (maker := next((each for each in steps if embedded[0].path in each.outputs), None)) is None:
        return [step]
    placeholder, host = session.runner.scratch_path("placeholder"), session.runner.scratch_path("host.o")
    write_chunks(placeholder, [_PLACEHOLDER])
    embed = partial(_embed, offload_binary.SECTION if maker.kind is Kind.PACKAGE else FAT_BINARY_SECTION)
    return [
        step.with_path(Use.OUTPUT, host).with_path(Use.EMBEDDED, placeholder),
        own_step(Kind.BUNDLE, "embed the device code", embed, [host, embedded[0].path], step.outputs[-1]),
    ]


def _embed(section: str, job: Job, _: Spawn) -> Outcome:
    host, device_code = map(map_file, job.inputs[:2])
    write_chunks(job.outputs[0], with_device_code(elf.Elf(host), section, _PLACEHOLDER, device_code))
    return Outcome()


def _bundled_here(step: Step, session: Session) -> Step:
    """An `-fgpu-rdc` object is the host's with more sections, for which clang starts two programs."""
    if step.kind is not Kind.BUNDLE or step.perform or step.outputs == ["-"]:
        return step
    options, traits = [word for word in step.words[1:] if isinstance(word, str)], session.toolchain.traits
    if len(options) != 2 or options[0] != "-type=o" or not traits.has_known_bundler:
        return step
    return step._replace(perform=partial(_add_sections, classic.entry_ids(step), traits.bundles_four_field_triples))


def _add_sections(names: list[str], four_fields: bool, job: Job, spawn: Spawn) -> Outcome:
    payloads = list(map(map_file, job.inputs[: len(names)]))
    if not names[-1].startswith("host-") or not elf.is_elf(payloads[-1]):
        return spawn(job)
    if four_fields:
        names = [re.sub(r"(?<=-amdhsa-)(unknown)?-?", "-", name, count=1) for name in names[:-1]] + [f"{names[-1]}-"]
    write_chunks(job.outputs[0], section_bundle.with_entries(elf.Elf(payloads[-1]), list(map(Entry, names, payloads))))
    return Outcome()
