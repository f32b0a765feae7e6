"""Makes one code object per target from bitcode: from the cache, in parts, or whole."""

import os
from collections.abc import Mapping, Sequence

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.gpu.matching import SPIRV
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.llvm.text_search import assembly_may_read_files
from hipcc_py.linker.inputs.device_symbols import Program, undefined_symbols
from hipcc_py.linker.interface.cache_keys import key_of
from hipcc_py.linker.interface.errors import LinkError, raise_all, report
from hipcc_py.linker.interface.jobs import Job, JobFailed, Outcome
from hipcc_py.linker.interface.protocols import Driver

from . import split
from .bitcode_files import BitcodeFiles
from .lld_link import LldLink, without_noise
from .lost_statics import mend_lost_statics

SMALLEST_WORTH_SPLITTING = 128 << 10  # bytes of bitcode
_KIND = "links"


def generate_code(programs: Mapping[TargetId, Program], driver: Driver) -> dict[TargetId, memoryview]:
    files = BitcodeFiles(driver.executor)
    native = {target: program for target, program in programs.items() if target != SPIRV}
    code = _generate_code_objects(native, files, driver) if native else {}
    return code | ({SPIRV: _link_spirv(programs[SPIRV], files, driver)} if SPIRV in programs else {})


def _generate_code_objects(
    programs: Mapping[TargetId, Program], files: BitcodeFiles, driver: Driver
) -> dict[TargetId, memoryview]:
    executor, cache = driver.executor, driver.executor.cache
    lines = driver.lld_lines(list(programs))
    links = [LldLink(lines[target], target, program) for target, program in programs.items()]
    keys = {
        link: key_of(link.identity, executor.split, [files.digest(module) for module in link.modules])
        for link in links
        if link.is_plain
    }
    reused = {link: memoryview(found) for link, key in keys.items() if cache and (found := cache.get(_KIND, key))}
    for link in links:
        executor.count("device links", reused=link in reused)

    for link in links:
        if link in reused:
            continue
        mend_lost_statics(link.modules, files, link.tools, driver)
        if link in keys and any(assembly_may_read_files(module.payload()) for module in link.modules):
            executor.decline(f"{link.target} is linked whole and not cached, as its assembly may read files")
            del keys[link]
    made = _link_in_parts([link for link in keys if link not in reused], files, driver)
    whole, noisy = _link_whole([link for link in links if link not in reused and link not in made], files, driver)
    made |= whole
    for link, code in made.items():
        if cache and link in keys and link not in noisy:  # what has warnings is made again, to give them again
            cache.put(_KIND, keys[link], code)
    return {link.target: (reused | made)[link] for link in links}


def _link_spirv(program: Program, files: BitcodeFiles, driver: Driver) -> memoryview:
    output = driver.scratch_path("linked.spv")
    for job in driver.spirv_jobs(list(map(files.path, program.values())), output):
        (outcome,) = driver.run([job])
        driver.show([outcome.with_names({files.path(module): str(unit) for unit, module in program.items()})])
        if outcome.status:
            raise JobFailed(job, outcome)
    return map_file(output)


def _link_in_parts(links: Sequence[LldLink], files: BitcodeFiles, driver: Driver) -> dict[LldLink, memoryview]:
    links = [
        link
        for link in links
        if link.has_default_passes
        and all(map(files.is_bitcode, link.modules))
        and sum(map(files.size, link.modules)) >= SMALLEST_WORTH_SPLITTING
    ]
    if not links or driver.executor.split == "whole":
        return {}
    with driver.executor.step("plan partitions"):
        plans = split.plan_splits(links, files, driver)
    with driver.executor.step("generate code in parts"):
        return split.link_in_parts(plans, files, driver)


def _link_whole(
    links: Sequence[LldLink], files: BitcodeFiles, driver: Driver
) -> tuple[dict[LldLink, memoryview], list[LldLink]]:
    """The code objects, and the links about which lld had something to say."""
    if not links:
        return {}, []
    executor = driver.executor
    jobs = [
        link.job(files.inputs(link, link.modules), executor.path(f"{link.target}.out"), "generate a whole program")
        for link in links
    ]
    names = {files.path(module): str(unit) for link in links for unit, module in link.program.items()}
    with executor.step("generate code whole"):
        outcomes = [without_noise(outcome).with_names(names) for outcome in executor.generate(jobs)]
    _check(jobs, outcomes, links, files, driver)
    code = {link: map_file(job.outputs[0]) for link, job in zip(links, jobs, strict=True)}
    return code, [link for link, outcome in zip(links, outcomes, strict=True) if outcome.stdout or outcome.stderr]


def _check(
    jobs: list[Job], outcomes: list[Outcome], links: Sequence[LldLink], files: BitcodeFiles, driver: Driver
) -> None:
    errors = [os.fsdecode(outcome.stderr) for outcome in outcomes]
    raise_all(
        problem for text, link in zip(errors, links, strict=True) for problem in undefined_symbols(text, link.program)
    )
    driver.show(outcomes)
    for job, outcome, text, link in zip(jobs, outcomes, errors, links, strict=True):
        if outcome.status and "code_object_version" in text:
            cure = "Compile them all with one clang, or with the same -mcode-object-version."
            raise LinkError(report("the inputs are compiled for different code object versions.", [], cure))
        if outcome.status:
            _refuse_unreadable(link, files, driver)
            raise JobFailed(job, outcome)


def _refuse_unreadable(link: LldLink, files: BitcodeFiles, driver: Driver) -> None:
    """lld does not say which module it could not read, and may just crash. So each is shown to LLVM on its own."""
    if not os.access(reader := os.path.join(link.tools, "llvm-dis"), os.X_OK):
        return
    modules = {unit: module for unit, module in link.program.items() if files.is_bitcode(module)}
    outcomes = driver.run([Job([reader, files.path(module), "-o", os.devnull]) for module in modules.values()])
    if offenders := [str(unit) for unit, outcome in zip(modules, outcomes, strict=True) if outcome.status]:
        summary = "the device code of these inputs is damaged, or newer than this toolchain:"
        cure = "Build them again, or set HIP_CLANG_PATH to the newest clang that compiled any of them."
        raise LinkError(report(summary, offenders, cure))
