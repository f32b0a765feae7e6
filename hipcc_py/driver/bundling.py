"""Writing the fat binary of a compile without `-fgpu-rdc` ourselves, so that it is checked like a link's."""

import os
from functools import partial

from hipcc_py.bundler import elf
from hipcc_py.bundler.binary import map_file
from hipcc_py.bundler.bundle import Entry, read_bundle
from hipcc_py.bundler.errors import reading
from hipcc_py.bundler.output import write_atomically
from hipcc_py.linker import fat_binary
from hipcc_py.linker.jobs import Job, Outcome, Spawn

from .session import Session


def take_over_bundling(job: Job, source: str, session: Session) -> Job:
    if "clang-offload-bundler" in job.program and "-bundle-align=4096" in job.argv and "-output=-" not in job.argv:
        return job._replace(perform=partial(_bundle, source, session))
    if "--emit-fatbin-only" in job.argv:  # the new offload driver links and bundles in one program
        return job._replace(perform=partial(_rebundle, source, session))
    return job


def _bundle(source: str, session: Session, job: Job, _: Spawn) -> Outcome:
    names = job.values_after("-targets=")[0].split(",")
    payloads = [memoryview(b"") if path == os.devnull else map_file(path) for path in job.values_after("-input=")]
    _write(list(map(Entry, names, payloads)), job.outputs[0], source, session)
    return Outcome()


def _rebundle(source: str, session: Session, job: Job, spawn: Spawn) -> Outcome:
    outcome = spawn(job)
    if not outcome.status:
        _write(read_bundle(map_file(job.outputs[0])).entries, job.outputs[0], source, session)
    return outcome


def _write(entries: list[Entry], output: str, source: str, session: Session) -> None:
    with reading(f"the device code of {source}"):
        entries = [fat_binary.finished(entry) if elf.is_elf(entry.payload) else entry for entry in entries]
    if session.policy.verify != "off":
        fat_binary.require_loadable(source, entries)
    write_atomically(output, fat_binary.pack(entries, session.policy, session.warn))
