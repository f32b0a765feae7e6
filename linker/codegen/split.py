"""Runs a device link in parts, which run in parallel and are cached one by one."""

import os
from collections.abc import Mapping, Sequence

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm.bitcode import read_llvm_major
from hipcc_py.linker.inputs.objects import DeviceModule
from hipcc_py.linker.interface.cache_keys import key_of
from hipcc_py.linker.interface.jobs import Job, JobFailed, Outcome
from hipcc_py.linker.interface.protocols import Driver

from .bitcode_files import BitcodeFiles
from .disassembling import find_outlines
from .lld_link import LldLink, without_noise
from .partition_objects import functions_in, part_options, stub_object, without_comdats
from .partitions import Partition, plan_partitions
from .symbol_graph import Unsplittable

_KIND = "partitions"
_LDS_PER_KERNEL_SINCE = 17


def plan_splits(links: Sequence[LldLink], files: BitcodeFiles, driver: Driver) -> dict[LldLink, list[Partition]]:
    """The partitions of each link that has several."""
    executor = driver.executor
    disassembler = os.path.join(links[0].tools, "llvm-dis")
    if not os.access(disassembler, os.X_OK):
        executor.decline(f"device code is linked whole, as {disassembler} is not installed")
        return {}
    modules = list(dict.fromkeys(module for link in links for module in link.modules))
    outlines = find_outlines(modules, files, disassembler, driver)
    plans = {}
    for link in links:
        if not all(module in outlines for module in link.modules):
            continue
        try:
            old_lds = (read_llvm_major(link.modules[0].payload()) or 0) < _LDS_PER_KERNEL_SINCE
            partitions = plan_partitions([outlines[each] for each in link.modules], executor.split == "fine", old_lds)
        except Unsplittable as reason:
            executor.decline(f"{link.target} is linked whole, as {reason}")
            continue
        if len(partitions) > 1:
            plans[link] = partitions
    return plans


def link_in_parts(
    plans: Mapping[LldLink, list[Partition]], files: BitcodeFiles, driver: Driver
) -> dict[LldLink, memoryview]:
    """The code objects of the links that go through without a word. The others are left for a whole link to explain."""
    parts = _make_parts(plans, files, driver)
    complete = {link: paths for link, paths in parts.items() if all(map(os.path.exists, paths))}
    for link, paths in list(complete.items()):
        pairs = zip(plans[link], paths, strict=True)
        if left := sorted(name for each, path in pairs for name in each.must_inline & functions_in(map_file(path))):
            driver.executor.decline(f"{link.target} is linked whole, as its parts share {left[0]} and do not inline it")
            del complete[link]
    jobs = [link.job(paths, driver.scratch_path("joined.out"), "join partitions") for link, paths in complete.items()]
    results = zip(complete, jobs, _unless_killed(jobs, driver.run(jobs)), strict=True)
    return {link: map_file(job.outputs[0]) for link, job, said in results if not said.status and not said.stderr}


def _make_parts(
    plans: Mapping[LldLink, list[Partition]], files: BitcodeFiles, driver: Driver
) -> dict[LldLink, list[str]]:
    executor, cache = driver.executor, driver.executor.cache
    folder = os.path.dirname(driver.scratch_path("parts"))
    parts: dict[LldLink, list[str]] = {link: [] for link in plans}
    missing: list[tuple[int, str, Job]] = []
    for link, partitions in plans.items():
        for partition in partitions:
            modules = [link.modules[number] for number in partition.units]
            key = key_of(link.identity, [files.digest(module) for module in modules], partition.foreign)
            parts[link].append(f"{folder}/{key}.o")
            stored = cache.get(_KIND, key) if cache else None
            executor.count("partitions", reused=stored is not None)
            if stored is not None:
                write_chunks(parts[link][-1], [stored])
            else:
                missing.append((partition.size, key, _part_job(link, partition, modules, key, files, driver)))

    missing.sort(key=lambda each: -each[0])  # the longest first, so that none is left to run alone at the end
    jobs = [job for *_, job in missing]
    for (_, key, job), outcome in zip(missing, _unless_killed(jobs, executor.generate(jobs)), strict=True):
        if not outcome.status and not outcome.stderr:
            part = without_comdats(map_file(job.outputs[0]))
            write_chunks(f"{folder}/{key}.o", [part])
            if cache:
                cache.put(_KIND, key, part)
    return parts


def _part_job(
    link: LldLink, partition: Partition, modules: list[DeviceModule], key: str, files: BitcodeFiles, driver: Driver
) -> Job:
    stub, output = (driver.executor.path(f"{key}{suffix}") for suffix in ("-stub.o", ".o"))
    write_chunks(stub, stub_object(partition.foreign))
    job = link.job([stub, *files.inputs(link, modules)], driver.executor.path(f"{key}.unused"), "generate a partition")
    return job._replace(argv=[*job.argv, *part_options(output, link.level)], outputs=[output])


def _unless_killed(jobs: Sequence[Job], outcomes: list[Outcome]) -> list[Outcome]:
    """A kill says nothing of the program. Linking it whole instead would make the output depend on chance."""
    for job, outcome in zip(jobs, outcomes, strict=True):
        if outcome.is_mishap:
            raise JobFailed(job, outcome)
    return list(map(without_noise, outcomes))
