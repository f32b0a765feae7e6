"""The last job of an `-fgpu-rdc` compile with an older clang: see `linker/registration/unit_symbols.py`."""

from hipcc_py.linker.jobs import Job, Outcome, Spawn

from .plan import final_outputs, is_device_pass
from .session import Session

_CUID_SYMBOLS_SINCE, _MANAGED_POINTERS_SINCE = 19, 20


def add_own_symbols(jobs: list[Job], session: Session) -> list[Job]:
    line = session.line
    makes_code = line.is_rdc and any(map(is_device_pass, jobs))
    if session.dry_run or not makes_code or line.has("-E", "-S", "--cuda-device-only"):
        return jobs
    is_new_driver = line.is_on("--offload-new-driver", "--no-offload-new-driver")
    if (session.toolchain.clang_major or 0) >= (_MANAGED_POINTERS_SINCE if is_new_driver else _CUID_SYMBOLS_SINCE):
        return jobs
    return jobs + [
        Job(["hipcc-py", "(name the unit's symbols)", path], [path], [path], perform=_rewrite)
        for path in final_outputs(jobs)
    ]


def _rewrite(job: Job, _: Spawn) -> Outcome:
    from hipcc_py.bundler.host.relocatable import Relocatable
    from hipcc_py.bundler.output import write_chunks
    from hipcc_py.linker.registration.unit_symbols import with_own_symbols

    with open(path := job.outputs[0], "rb") as file:
        contents = Relocatable(memoryview(file.read()))
    if changed := with_own_symbols(contents):
        write_chunks(path, changed)  # still in its hidden folder
    return Outcome()
