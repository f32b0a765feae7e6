"""Runs the host compiler and `ld -r`, as a link needs them."""

from collections.abc import Sequence

from hipcc_py.bundler.base.binary import Chunks
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.linker.interface.jobs import Job, JobFailed
from hipcc_py.linker.interface.protocols import Driver


def compile_for_host(name: str, contents: Chunks, driver: Driver, flags: Sequence[str] = ()) -> str:
    """An object made from C or bitcode, as `name` says."""
    source = driver.scratch_path(name)
    write_chunks(source, contents)
    language = "c" if name.endswith(".c") else "ir"
    command = [*driver.host_compiler(), *flags, "-c", "-O1", "-fPIC", "-w", "-x", language, source]
    return _make(command, f"{source}.o", driver)


def join_objects(host_linker: str, paths: Sequence[str], driver: Driver) -> str:
    return paths[0] if len(paths) == 1 else _make([host_linker, "-r", *paths], driver.scratch_path("joined.o"), driver)


def _make(command: list[str], output: str, driver: Driver) -> str:
    job = Job([*command, "-o", output])  # it lists no outputs, so `-v` does not show it as the link
    (outcome,) = driver.run([job])
    if outcome.status:
        driver.show([outcome])
        raise JobFailed(job, outcome)
    return output
