"""Runs the host linker, and learns from it what it took.

It alone knows `-l`, scripts, groups and `-u`, so we ask it and do not imitate it. Every run is the real link with
tracing on. Without device code to link, the first run is also the last.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.base.output import refuse_overwriting
from hipcc_py.linker.inputs.inputs import Inputs
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.interface import response_files
from hipcc_py.linker.interface.errors import LinkError, report
from hipcc_py.linker.interface.jobs import Job, JobFailed, Outcome, Spawn
from hipcc_py.linker.interface.protocols import Driver
from hipcc_py.linker.interface.request import LinkRequest

from . import ambiguous_members, host_line, large_code, stand_ins
from .flavors import LinkerProgram
from .side_files import SideFile
from .trace import Trace, split_lines

_CONTROL_CHARACTER = rb"(?!\x1b\[[0-9;]*m)[\x00-\x08\x0b-\x1f\x7f]"
_MISSING_INPUT = re.compile(rb"^.*: (?:cannot find (?!entry)|cannot open |unable to find |library not found).*\n", re.M)
_SUCCEED_ANYWAY = ("--noinhibit-exec", "--unresolved-symbols=ignore-all")


class HostRun(NamedTuple):
    job: Job
    outcome: Outcome  # without the trace
    files: list[InputFile]  # the objects and members that it took, in order
    read: list[str]  # every file that it opened


class HostLinker:
    def __init__(self, request: LinkRequest, driver: Driver) -> None:
        self.inputs = Inputs()
        self.inputs.names.update(request.names)
        self._driver = driver
        self._program = LinkerProgram(request.host_command[0], driver)
        typed = host_line.parse(response_files.expand(request.host_command[1:]))
        self.output = host_line.last_value(typed, "o", "output") or "a.out"
        typed = [argument for argument in typed if argument.option not in ("o", "output")]
        self._arguments, swapped = stand_ins.replace_bare_bundles(typed, self.inputs, driver)
        self._named_files = [path for _, path in host_line.named_files(self._arguments)]
        firsts = (file for path in self._named_files for file in self.inputs.files_in(path)[:1])
        self._lto_plugin = request.lto_plugin if any(file.has_host_bitcode for file in (*swapped, *firsts)) else None
        self._map = SideFile("Map", typed, driver)
        self._dependencies = SideFile("dependency-file", typed, driver)
        self._forced: list[InputFile] = []
        self._forced_archives: dict[str, int] = {}  # each with its place among the arguments
        self._wanted_symbols: list[str] = []
        self._added_files: list[str] = []
        self._probed: HostRun | None = None

    @property
    def is_relocatable(self) -> bool:
        return self._has_option("r", "relocatable")

    def probe_with(self, members: Sequence[InputFile], output: str) -> HostRun:
        """Probe again with more archive members, which stay in every later run. Nothing else is to change by that."""
        before = self._probed.files if self._probed else []
        self._force(members)
        run = self.probe(output)
        # A weak definition in a new member may have satisfied what the linker used to take a strong one for.
        while displaced := [file for file in set(before).difference(run.files) if file.archive_path]:
            self._force([file for file in before if file in displaced])
            run = self.probe(output)
        if wanted := self._left_in_earlier_archives(run):
            self._wanted_symbols += wanted
            run = self.probe(output)
        return run

    def probe(self, output: str) -> HostRun:
        """Link without the fat binary. That fails if there is device code, but the list of files is complete."""
        run = self._probed = self._run(output, [], _SUCCEED_ANYWAY if self._program.needs_map else ())
        missing = b"".join(_MISSING_INPUT.findall(run.outcome.stderr))
        if run.outcome.status < 0 or (run.outcome.status and missing):
            self._fail(run.job, run.outcome._replace(stderr=missing or run.outcome.stderr))
        refuse_overwriting([self.output, self._map.wanted, self._dependencies.wanted], run.read)
        return run

    def finish(self, output: str, objects: Sequence[str], options: Sequence[str], fat_binary_size: int) -> None:
        """The link that counts, with `objects` and `options` added. With none to add, the last probe was that link."""
        probe = run = self._probed or self.probe(output)
        placement = self._room_for(probe.files, fat_binary_size)
        self._added_files = [*objects, *self._forced_archives, *placement[1:]]
        if objects or options or placement or self._program.needs_map:
            run = self._run(output, objects, [*options, *placement])
        if run.outcome.status:
            self._fail(run.job, run.outcome)
        self._show(run.outcome)
        if changed := sorted(file.name for file in set(run.files) ^ set(probe.files) if file.units):
            summary = "the host linker changed its mind about these inputs while they were being linked:"
            raise LinkError(report(summary, changed, "Link again once nothing else is writing them."))

    def publish_side_files(self, output: str) -> None:
        names = {**self.inputs.names, output: self.output}
        self._map.publish(names)
        self._dependencies.publish(names, dropped=self._added_files)

    def _force(self, files: Sequence[InputFile]) -> None:
        """A copy goes just before its archive, and is taken whole. `-u` cannot do it: a member may define no symbol."""
        by_archive: dict[str, list[InputFile]] = {}
        for file in files:
            by_archive.setdefault(file.archive_path or file.place.path, []).append(file)
        for path, group in by_archive.items():
            copy = stand_ins.copy_archive(path, group, self.inputs, self._driver)
            self._forced_archives[copy] = host_line.place_of(path, self._arguments, self.inputs.names)
        self._forced += files

    def _left_in_earlier_archives(self, run: HostRun) -> list[str]:
        """What forced members need from archives that the linker had passed. Nobody could order the line for those."""
        needed = {name for file in self._forced for name in file.host_symbols().required}
        needed.difference_update(self._wanted_symbols, *(file.host_symbols().defined for file in run.files))
        last = max(self._forced_archives.values())
        archives = (path for path in run.read if self.inputs.members(path))
        passed = [path for path in archives if host_line.place_of(path, self._arguments, self.inputs.names) <= last]
        return sorted(
            {name for file in self.inputs.all_files_in(passed) for name in needed & file.host_symbols().defined}
        )

    def _room_for(self, files: Sequence[InputFile], fat_binary_size: int) -> list[str]:
        """The options that a huge fat binary needs, unless the user lays the output out, or a later link does."""
        if self.is_relocatable or self._has_option("T", "script"):
            return []
        return large_code.placement_options(self._program.flavor, files, fat_binary_size, self._driver)

    def _run(self, output: str, objects: Sequence[str], options: Sequence[str]) -> HostRun:
        def ask(questions: list[str]) -> str:
            (answer,) = self._driver.run([self._job(self._driver.scratch_path("probe"), objects, questions)])
            return os.fsdecode(answer.stdout + answer.stderr)

        job = self._job(output, objects, options)
        meanwhile = [] if self._probed else [Job(["(read the objects)"], perform=self._read_ahead)]
        trace, outcome = self._take_trace(self._driver.run([job, *meanwhile])[0], [*job.argv, *self._named_files])
        stand_ins.refuse_unswapped(list(trace.read), self.inputs)
        listed = [*trace.taken, *trace.unreported(self._program.hides_bitcode), *self._forced]
        return HostRun(job, outcome, ambiguous_members.settle(listed, ask), list(trace.read))

    def _read_ahead(self, _job: Job, _spawn: Spawn) -> Outcome:
        with suppress(Error):  # it comes up again when it matters
            self.inputs.read_loose_objects(self._named_files)
        return Outcome()

    def _take_trace(self, outcome: Outcome, paths: Sequence[str]) -> tuple[Trace, Outcome]:
        """The trace, and what else the linker said. A user who asked for a trace keeps it."""
        trace = Trace(self.inputs, self._map.read() if self._program.needs_map else "")
        said = [line for line in split_lines(os.fsdecode(outcome.stdout), paths) if not trace.add_line(line)]
        if self._program.needs_dependency_file:
            trace.add_dependency_file(self._dependencies.read())
        trace.read.update(dict.fromkeys(self._named_files))
        is_wanted = self._has_option("t", "trace", "verbose")
        return trace, outcome if is_wanted else outcome._replace(stdout=os.fsencode("\n".join(said)))

    def _job(self, output: str, objects: Sequence[str], options: Sequence[str]) -> Job:
        words = [list(argument.words) for argument in self._arguments]
        words.append([])
        for path, place in reversed(self._forced_archives.items()):
            words[place][:0] = ["--whole-archive", path, "--no-whole-archive"]
        wanted = [f"--undefined={name}" for name in self._wanted_symbols]
        words[host_line.front_of_inputs(self._arguments)][:0] = [*wanted, *objects]
        if self._lto_plugin and self._program.flavor != "lld" and not self._has_option("plugin"):
            words.insert(0, ["-plugin", self._lto_plugin])
        if self._map.wanted or self._program.needs_map:
            words.append([self._map.redirection])
        if self._dependencies.wanted or self._program.needs_dependency_file:
            words.append([self._dependencies.redirection])
        words.append([*options, "--trace", "--trace", "-o", output])  # GNU ld lists members only when asked twice
        argv = [self._program.path, *(word for group in words for word in group)]
        return Job(argv, outputs=[output], environment=[("LC_ALL", "C")])

    def _has_option(self, *names: str) -> bool:
        return host_line.last_value(self._arguments, *names) is not None

    def _show(self, outcome: Outcome) -> None:
        """The linker prints names from its inputs as they are. Of control characters, only colours may pass."""
        named = outcome.with_names(self.inputs.names)
        escaped = re.sub(_CONTROL_CHARACTER, lambda match: b"\\x%02x" % match[0][0], named.stderr)
        self._driver.show([named._replace(stderr=escaped)])

    def _fail(self, job: Job, outcome: Outcome) -> NoReturn:
        self._show(outcome)
        if outcome.status > 0:
            self.inputs.read_loose_objects(self._named_files)  # an LTO plugin does not say which it could not read
        raise JobFailed(job, outcome)
