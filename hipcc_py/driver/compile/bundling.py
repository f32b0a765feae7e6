"""Writes bundles in clang's place: a compile's fat binary, so that it is checked like a link's, and `-E`'s text."""

import os
from collections.abc import Callable
from functools import partial

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import reading
from hipcc_py.bundler.base.output import write_atomically, write_chunks
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE
from hipcc_py.bundler.offload.bundle import Entry, read_bundle
from hipcc_py.bundler.offload.text_bundle import write_text_bundle
from hipcc_py.driver.plan import classic, new_driver
from hipcc_py.driver.plan.passes import triple_of
from hipcc_py.driver.plan.session import Session
from hipcc_py.driver.plan.steps import Kind, Step, Use, own_step
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

_Write = Callable[[list[Entry], str], None]


def take_over_bundling(steps: list[Step], source: str, session: Session) -> list[Step]:
    result: list[Step] = []
    for step in steps:
        write = partial(_write, source, step.has("-compress", "--compress"), session)
        if step.outputs == ["-"]:
            result.append(step)
        elif is_fat_binary(step):
            result.append(step._replace(perform=partial(_bundle, classic.entry_ids(step), write)))
        elif step.kind is Kind.DEVICE_LINK and new_driver.is_wrapped(step):
            parts = [step]  # under -save-temps, the wrapper names its files after its output
            if result and result[-1].kind is Kind.PACKAGE and not step.has("--save-temps"):
                parts = list(new_driver.link_per_target(result.pop(), step, session.runner.scratch_path))
            bundles = [part.outputs[0] for part in parts if part.kind is Kind.DEVICE_LINK]
            result += [*parts, own_step(Kind.BUNDLE, "join targets", partial(_join, write), bundles, step.outputs[0])]
        else:
            result.append(step)
    return result


def is_fat_binary(step: Step) -> bool:
    """Whether a step bundles code objects, as the classic driver does without `-fgpu-rdc`."""
    return step.kind is Kind.BUNDLE and step.has("-bundle-align=4096") and step.outputs != ["-"]


def with_every_pass_printed(steps: list[Step], session: Session) -> list[Step]:
    """The new driver's `-E` prints the host's text alone, so ccache would miss an edit of device code."""
    if len(steps) < 2 or not all(step.is_pass and step.has("-E") for step in steps) or session.dry_run:
        return steps
    *devices, host = steps
    if host.kind is not Kind.HOST_PASS:
        return steps
    names = [*(f"hip-{GPU_TRIPLE}--{step.target}" for step in devices), f"host-{triple_of(host)}-"]
    passes = [*devices, host.with_path(Use.OUTPUT, session.runner.scratch_path("host.hipi"))]
    texts = [step.outputs[0] for step in passes]
    return [*passes, own_step(Kind.BUNDLE, "bundle the text", partial(_bundle_text, names), texts, host.outputs[0])]


def _bundle(names: list[str], write: _Write, job: Job, _: Spawn) -> Outcome:
    payloads = (memoryview(b"") if path == os.devnull else map_file(path) for path in job.inputs)
    write(list(map(Entry, names, payloads)), job.outputs[0])
    return Outcome()


def _join(write: _Write, job: Job, _: Spawn) -> Outcome:
    entries = {entry.id: entry for path in job.argv[2:-1] for entry in read_bundle(map_file(path)).entries}
    write(list(entries.values()), job.outputs[0])
    return Outcome()


def _write(source: str, compress: bool, session: Session, entries: list[Entry], output: str) -> None:
    """`compress` is what clang's configuration files ask for."""
    from hipcc_py.linker.registration import fat_binary

    with reading(f"the device code of {source}"):
        entries = list(map(fat_binary.finished, entries))
    if session.policy.verify != "off":
        fat_binary.require_loadable(source, entries)
    compress = session.line.is_on("--offload-compress", "--no-offload-compress", compress)
    write_atomically(output, fat_binary.pack(entries, session.policy._replace(compress=compress), session.warn))


def _bundle_text(names: list[str], job: Job, _: Spawn) -> Outcome:
    chunks = write_text_bundle(list(map(Entry, names, map(map_file, job.inputs))), "//")
    if job.outputs[0] == "-":
        return Outcome(stdout=b"".join(chunks))
    write_chunks(job.outputs[0], chunks)
    return Outcome()
