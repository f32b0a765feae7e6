"""From bitcode to one code object per target, with the toolchain's own lld."""

import os
from collections.abc import Mapping

from hipcc_py.bundler.binary import map_file
from hipcc_py.bundler.output import write_chunks
from hipcc_py.bundler.targets import TargetId

from .errors import LinkError, raise_all, report
from .jobs import Job, JobFailed, Outcome
from .request import Driver
from .symbols import Program, undefined_symbols


def generate_code(programs: Mapping[TargetId, Program], driver: Driver) -> dict[TargetId, memoryview]:
    commands = driver.device_link_commands(sorted({target.processor for target in programs}))
    names: dict[str, str] = {}
    jobs = []
    for target, program in programs.items():
        paths = []
        for unit, module in program.items():
            paths.append(driver.scratch_path("unit.bc"))
            write_chunks(paths[-1], [module.payload()])
            names[paths[-1]] = str(unit)
        jobs.append(device_link_job(commands[target.processor], target, paths, driver.scratch_path(f"{target}.out")))

    outcomes = [outcome.with_names(names) for outcome in driver.run(jobs)]
    _check(jobs, outcomes, list(programs.values()), driver)
    return {target: map_file(job.outputs[0]) for target, job in zip(programs, jobs, strict=True)}


def device_link_job(command: list[str], target: TargetId, inputs: list[str], output: str) -> Job:
    modes = ",".join(f"{mode}{feature}" for feature, mode in target.modes.items())
    features = [f"-plugin-opt=-mattr={modes}"] if modes else []
    argv = [*command, *features, "--no-demangle", "--error-limit=0", "-o", output, *inputs]
    return Job(argv, inputs, [output])


def _check(jobs: list[Job], outcomes: list[Outcome], programs: list[Program], driver: Driver) -> None:
    errors = [os.fsdecode(outcome.stderr) for outcome in outcomes]
    raise_all(problem for pair in zip(errors, programs, strict=True) for problem in undefined_symbols(*pair))
    driver.show(outcomes)
    for job, outcome, text in zip(jobs, outcomes, errors, strict=True):
        if outcome.status and "code_object_version" in text:
            cure = "Compile them all with one clang, or with the same -mcode-object-version."
            raise LinkError(report("the inputs are compiled for different code object versions.", [], cure))
        if outcome.status and "Reader: 'LLVM" in text:
            cure = "Set HIP_CLANG_PATH to the newest clang that compiled any input."
            raise LinkError(report("an input's device code is damaged, or newer than this toolchain.", [], cure))
        if outcome.status:
            raise JobFailed(job, outcome)
