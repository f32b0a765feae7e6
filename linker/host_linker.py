"""Running the host linker, and learning from it what it took.

It alone knows `-l`, scripts, groups and `-u`, so we ask it and do not imitate it. Every run is the real link with
tracing on. Without device code to link, the first run is also the last.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, NoReturn

from hipcc_py.bundler.errors import Error

from . import doubts, host_line, large_code, response_files, stand_ins
from .inputs import InputFile, Inputs
from .jobs import Job, JobFailed, Outcome, Spawn
from .request import Driver, LinkRequest
from .side_files import SideFile
from .trace import Trace

_CONTROL_CHARACTER = rb"(?!\x1b\[[0-9;]*m)[\x00-\x08\x0b-\x1f\x7f]"
_FLAVORS = ("lld", "gold", "mold", "bfd")
_MISSING_INPUT = re.compile(rb"^.*: (?:cannot find (?!entry)|cannot open |unable to find |library not found).*\n", re.M)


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
        self._program, *words = request.host_command
        typed = host_line.parse(response_files.expand(words))
        self.output = host_line.last_value(typed, "o", "output") or "a.out"
        typed = [argument for argument in typed if argument.option not in ("o", "output")]
        self.arguments, swapped = stand_ins.replace_bare_bundles(typed, self.inputs, driver)
        firsts = (file for _, path in host_line.named_files(typed) for file in self.inputs.files_in(path)[:1])
        self._lto_plugin = request.lto_plugin if any(file.has_host_bitcode for file in (*swapped, *firsts)) else None
        self._map = SideFile("Map", typed, driver)
        self._dependencies = SideFile("dependency-file", typed, driver)
        self._forced: list[InputFile] = []
        self._forced_archives: list[str] = []
        self._scripts: list[str] = []

    def force(self, files: Sequence[InputFile]) -> None:
        """Put archive members into every later run. `-u` cannot: a member may define no host symbol of its own."""
        by_archive: dict[str, list[InputFile]] = {}
        for file in files:
            by_archive.setdefault(file.archive_path or "lazy.a", []).append(file)
        for path, group in by_archive.items():
            self._forced_archives.append(stand_ins.copy_archive(path, group, self.inputs, self._driver))
        self._forced += files

    def probe(self, output: str) -> HostRun:
        """Link without the fat binary. That fails if there is device code, but the list of files is complete."""
        # mold names the members that it took only in its map, which it writes only if the link succeeds.
        lenient = ["--noinhibit-exec", "--unresolved-symbols=ignore-all"] if self._flavor == "mold" else []
        run = self._run(output, [], lenient)
        missing = b"".join(_MISSING_INPUT.findall(run.outcome.stderr))
        if run.outcome.status < 0 or (run.outcome.status and missing):
            self._fail(run.job, run.outcome._replace(stderr=missing or run.outcome.stderr))
        return run

    def finish(self, output: str, objects: Sequence[str], probe: HostRun, options: Sequence[str] = ()) -> HostRun:
        """The link that counts, with `objects` and `options` added. With none to add, the probe was that link."""
        run = self._run(output, objects, options) if objects or options or self._flavor == "mold" else probe
        if run.outcome.status:
            self._fail(run.job, run.outcome)
        self._show(run.outcome)
        return run

    def room_for(self, files: Sequence[InputFile], linked_size: int) -> list[str]:
        """The options that a huge fat binary needs, unless the user lays the output out, or a later link does."""
        if host_line.last_value(self.arguments, "T", "script", "r", "relocatable") is not None:
            return []
        options = large_code.placement_options(self._flavor, files, linked_size, self._driver)
        self._scripts = options[1:]
        return options

    def publish_side_files(self, output: str, objects: Sequence[str]) -> None:
        names = {**self.inputs.names, output: self.output}
        self._map.publish(names)
        self._dependencies.publish(names, dropped=[*objects, *self._forced_archives, *self._scripts])

    def _run(self, output: str, objects: Sequence[str], options: Sequence[str]) -> HostRun:
        job = self._job(output, objects, options)
        outcome, _ = self._driver.run([job, Job(["(read the objects)"], perform=self._read_ahead)])
        trace = Trace(self.inputs, self._map.read() if self._flavor == "mold" else "")
        said = [line for line in os.fsdecode(outcome.stdout).split("\n") if not trace.add_line(line)]
        if host_line.last_value(self.arguments, "t", "trace", "verbose") is None:
            outcome = outcome._replace(stdout=os.fsencode("\n".join(said)))
        if self._lists_files_apart:
            trace.add_dependency_file(self._dependencies.read())
        trace.read.update(dict.fromkeys(self._named_files))
        stand_ins.refuse_unswapped(list(trace.read), self.inputs)

        def ask(questions: list[str]) -> str:
            (answer,) = self._driver.run([self._job(self._driver.scratch_path("probe"), objects, questions)])
            return os.fsdecode(answer.stdout + answer.stderr)

        listed = [*trace.taken, *trace.unreported(self._flavor == "gold"), *self._forced]
        return HostRun(job, outcome, doubts.settle(listed, ask), list(trace.read))

    def _read_ahead(self, _job: Job, _spawn: Spawn) -> Outcome:
        """While the linker runs, parse the loose objects' device code. An error comes up again when it matters."""
        with suppress(Error):
            for path in self._named_files:
                if self.inputs.members(path) is None:
                    _ = self.inputs.object(path).units
        return Outcome()

    def _job(self, output: str, objects: Sequence[str], options: Sequence[str]) -> Job:
        words = [list(argument.words) for argument in self.arguments]
        forced = ["--whole-archive", *self._forced_archives, "--no-whole-archive"] if self._forced else []
        words.insert(host_line.front_of_inputs(self.arguments), [*forced, *objects])
        if self._lto_plugin and self._flavor != "lld" and not host_line.last_value(self.arguments, "plugin"):
            words.insert(0, ["-plugin", self._lto_plugin])
        if self._map.wanted or self._flavor == "mold":
            words.append([self._map.redirection])
        if self._dependencies.wanted or self._lists_files_apart:
            words.append([self._dependencies.redirection])
        words.append([*options, "--trace", "--trace", "-o", output])  # GNU ld lists members only when asked twice
        argv = [self._program, *(word for group in words for word in group)]
        return Job(argv, outputs=[output], environment=[("LC_ALL", "C")])

    @cached_property
    def _named_files(self) -> list[str]:
        return [path for _, path in host_line.named_files(self.arguments)]

    @cached_property
    def _flavor(self) -> str:
        name = os.path.basename(os.path.realpath(self._program))
        if not any(flavor in name for flavor in _FLAVORS):
            name = self._answer_to("--version").lower()
        return next((flavor for flavor in _FLAVORS if flavor in name), "bfd")

    @cached_property
    def _lists_files_apart(self) -> bool:
        if self._flavor == "gold":  # it has the option from 2.36 on
            return "--dependency-file" in self._answer_to("--help")
        return self._flavor != "bfd"

    def _answer_to(self, option: str) -> str:
        return os.fsdecode(self._driver.run([Job([self._program, option])])[0].stdout)

    def _show(self, outcome: Outcome) -> None:
        """The linker prints names from its inputs as they are. Of control characters, only colours may pass."""
        named = outcome.with_names(self.inputs.names)
        escaped = re.sub(_CONTROL_CHARACTER, lambda match: b"\\x%02x" % match[0][0], named.stderr)
        self._driver.show([named._replace(stderr=escaped)])

    def _fail(self, job: Job, outcome: Outcome) -> NoReturn:
        self._show(outcome)
        raise JobFailed(job, outcome)
