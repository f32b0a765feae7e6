"""Changes to clang's plan for one source that save time and leave the result as it was."""

import re
from functools import partial

from hipcc_py.bundler import elf, section_bundle
from hipcc_py.bundler.binary import map_file
from hipcc_py.bundler.bundle import Entry
from hipcc_py.bundler.host.embedding import with_fat_binary
from hipcc_py.bundler.output import write_chunks
from hipcc_py.linker.jobs import Job, Outcome, Spawn

from .plan import is_device_pass, is_frontend
from .session import Session

_FAT_BINARY_OPTION = "-fcuda-include-gpubinary"
_PLACEHOLDER = b"fat binary"
# With these, the host's code depends on the fat binary's size or holds a second copy of it.
_SEES_FAT_BINARY = ("-fsanitize", "-fembed-bitcode", "-ffat-lto-objects", "-mcmodel", "-ftime-trace")
_KNOWN_BUNDLERS = (15, 17, 19, 20, 21, 22)


def take_shortcuts(jobs: list[Job], session: Session) -> list[Job]:
    if session.dry_run:
        return jobs
    jobs = [each for job in jobs for each in _host_pass_at_once(_bundled_here(job, session), session)]
    jobs = [job._replace(label=_label(job)) if is_frontend(job) else job for job in jobs]
    if session.cache is None or not any(map(is_frontend, jobs)):
        return jobs
    from hipcc_py.preambles.use import Preambles

    preambles = Preambles(session.cache, session.runner.scratch_path, session.runner.timeline)
    return [preambles.speed_up(job) if is_frontend(job) else job for job in jobs]


def _label(job: Job) -> str:
    return f"compile for {job.value_of('-target-cpu') if is_device_pass(job) else 'the host'}"


def _host_pass_at_once(job: Job, session: Session) -> list[Job]:
    """The host pass only copies the fat binary. Given a placeholder, it need not wait for the device passes."""
    fat_binary, output = job.value_of(_FAT_BINARY_OPTION), job.value_of("-o")
    if fat_binary not in job.inputs or "-emit-obj" not in job.argv or not fat_binary or output in (None, "-"):
        return [job]
    if not output or session.runner.verbose or any(word.startswith(_SEES_FAT_BINARY) for word in job.argv):
        return [job]
    placeholder, host = session.runner.scratch_path("placeholder"), session.runner.scratch_path("host.o")
    write_chunks(placeholder, [_PLACEHOLDER])
    embed = Job(["hipcc-py", "(embed the fat binary)"], [host, fat_binary], [output], perform=_embed)
    return [job.renamed(output, host).renamed(fat_binary, placeholder), embed]


def _embed(job: Job, _: Spawn) -> Outcome:
    host, fat_binary = map(map_file, job.inputs)
    write_chunks(job.outputs[0], with_fat_binary(elf.Elf(host), _PLACEHOLDER, fat_binary))
    return Outcome()


def _bundled_here(job: Job, session: Session) -> Job:
    """An `-fgpu-rdc` object is the host's with more sections, for which clang starts two programs."""
    is_rdc_object = "clang-offload-bundler" in job.program and job.argv[1] == "-type=o"
    is_plain = all(word.startswith(("-targets=", "-input=", "-output=")) for word in job.argv[2:])
    if job.perform or not (is_rdc_object and is_plain) or "-output=-" in job.argv:
        return job
    major = session.toolchain.clang_major
    return job._replace(perform=partial(_add_sections, major != 15)) if major in _KNOWN_BUNDLERS else job


def _add_sections(four_fields: bool, job: Job, spawn: Spawn) -> Outcome:
    from hipcc_py.bundler.llvm.canonical_bitcode import canonical

    names = job.values_after("-targets=")[0].split(",")
    if not names[-1].startswith("host-") or not elf.is_elf(host := map_file(job.values_after("-input=")[-1])):
        return spawn(job)
    if four_fields:  # as this clang's bundler would write them
        names = [re.sub(r"(?<=-amdhsa-)(unknown)?-?", "-", name, count=1) for name in names[:-1]] + [f"{names[-1]}-"]
    payloads = (canonical(map_file(path)) for path in job.values_after("-input="))
    entries = list(map(Entry, names, payloads))
    write_chunks(job.outputs[0], section_bundle.with_entries(elf.Elf(host), entries))
    return Outcome()
