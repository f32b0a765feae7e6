"""Writes the files of `-MJ` and `-gen-cdb-fragment-path`, which clang's driver does not while it only plans."""

import os
from collections.abc import Sequence

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.driver.plan.session import Session
from hipcc_py.linker.interface.jobs import Job, JobFailed


def write_database(commands: Sequence[Sequence[str]], session: Session) -> None:
    destination = session.line.value("-MJ")
    if session.dry_run or not (destination or session.line.has("-gen-cdb-fragment-path")):
        return
    parts = [session.runner.scratch_path("entries.json") for _ in commands]
    jobs = [
        Job([*command, "-fdriver-only", *(["-MJ", part] if destination else [])])
        for command, part in zip(commands, parts, strict=True)
    ]
    for job, outcome in zip(jobs, session.runner.run(jobs), strict=True):
        if outcome.status:
            session.runner.show([outcome])
            raise JobFailed(job, outcome)
    if destination:
        write_chunks(session.stage(destination), [map_file(part) for part in parts if os.path.exists(part)])
