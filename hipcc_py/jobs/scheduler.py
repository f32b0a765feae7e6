"""Runs a graph of jobs in parallel, with results in the order of the plan."""

import heapq
import itertools
import os
import select
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial

from hipcc_py.console import environment, signals
from hipcc_py.linker.interface.jobs import Job, Outcome

from . import jobserver
from .capacity import machine_slots
from .neighbours import Neighbours
from .processes import Processes
from .timeline import Timeline

_GRACE_SECONDS = 2
_POLL_MILLISECONDS = 200  # a signal that comes just before the wait, or to another thread, does not end it
_LAUNCHED_AT_ONCE, _MOST_UNDER_MAKE = 16, 256

_Task = Callable[[], None]


class Scheduler:
    def __init__(self, scratch_path: Callable[[str], str], timeline: Timeline) -> None:
        self._processes = Processes(scratch_path, timeline)
        self._asked_for = environment.number("HIPCC_PY_JOBS", least=1)
        # Before we open any file, which could take the number of a pipe that make has closed.
        make = jobserver.connect(os.environ.get("MAKEFLAGS", ""))
        self._jobserver = make if isinstance(make, jobserver.Jobserver) else None
        self._allowed_by_make = make if isinstance(make, int) else None
        self._neighbours = Neighbours()
        self._offered: deque[_Task] = deque()  # by running jobs, for idle slots to help with
        self._local_slots: AbstractContextManager[object] = nullcontext()
        self.is_running = False

    @cached_property
    def _machine_slots(self) -> int:
        return machine_slots()

    @cached_property
    def slots(self) -> int:
        return min(filter(None, (self._machine_slots, self._asked_for, self._allowed_by_make)))

    @property
    def _launched_slots(self) -> int:
        most = self._asked_for or (_MOST_UNDER_MAKE if self._jobserver else _LAUNCHED_AT_ONCE)
        return min(most, self._allowed_by_make or most)

    def run(self, jobs: Sequence[Job], report: Callable[[Job, Outcome], None], elsewhere: bool = False) -> None:
        """Run the jobs, and report each in order. What follows a failure in its group is not reported.

        Jobs that may run `elsewhere` are held to make's job slots, and only their local programs to this machine's.
        """
        server = self._jobserver
        self._local_slots = threading.Semaphore(self.slots) if elsewhere else nullcontext()

        def has_room() -> bool:
            return not workers.busy or workers.busy < (self._launched_slots if elsewhere else self.slots)

        def take_token() -> bool:
            if server:
                return workers.busy <= server.held or server.try_to_acquire()
            return elsewhere or self._take_idle_core(workers.busy)

        graph = _Graph(jobs)
        workers = _Workers(self._processes)
        helpers = itertools.count(len(jobs))
        try:
            self.is_running = True
            while graph.ready or workers.busy:
                while (graph.ready or self._offered) and has_room() and take_token():
                    if not graph.ready:
                        if task := _next_in(self._offered):
                            workers.start(next(helpers), task)
                    elif (number := graph.next_to_start()) is not None:
                        workers.start(number, partial(self._perform, jobs[number]))
                self._keep_tokens_for(workers.busy, elsewhere)
                for number, outcome in workers.wait(server if graph.ready and has_room() else None):
                    if number < len(jobs):
                        graph.finish(number, outcome)
                for job, outcome in graph.reportable():
                    report(job, outcome)
        finally:
            workers.close()
            self._keep_tokens_for(0, elsewhere)
            self.is_running = False

    def share(self, jobs: Sequence[Job]) -> list[Outcome]:
        """For a job that is running: do these in its slot, with the help of any slot that is or becomes idle."""
        outcomes: dict[int, Outcome] = {}
        finished = threading.Semaphore(0)

        def do(number: int) -> None:
            try:
                outcomes[number] = self._perform(jobs[number])
            finally:
                finished.release()

        self._offered.extend(partial(do, number) for number in range(len(jobs)))
        while task := _next_in(self._offered):
            task()
        for _ in jobs:
            finished.acquire()
        return [outcomes.get(number, Outcome(1)) for number in range(len(jobs))]

    def _perform(self, job: Job) -> Outcome:
        return job.perform(job, self._spawn) if job.perform else self._spawn(job)

    def _spawn(self, job: Job) -> Outcome:
        with nullcontext() if job.is_launched else self._local_slots:
            return self._processes.spawn(job)

    def _take_idle_core(self, busy: int) -> bool:
        """The job is announced first, so that two calls cannot both take the last core."""
        self._neighbours.announce(busy + 1)
        return not busy or busy + self._neighbours.running_jobs() < self._machine_slots

    def _keep_tokens_for(self, busy: int, elsewhere: bool) -> None:
        self._neighbours.announce(0 if elsewhere else busy)
        if self._jobserver:
            self._jobserver.keep_only(max(0, busy - 1))


def _next_in(queue: deque[_Task]) -> _Task | None:
    try:
        return queue.popleft()
    except IndexError:  # another thread may have taken the last
        return None


class _Graph:
    """Which jobs may start, and which results are next in line."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._waiting_for: list[set[int]] = []
        self._followers: list[list[int]] = [[] for _ in jobs]
        writers: dict[str, int] = {}
        for number, job in enumerate(jobs):
            self._waiting_for.append({writers[path] for path in (*job.inputs, *job.outputs) if path in writers})
            for earlier in self._waiting_for[number]:
                self._followers[earlier].append(number)
            writers.update(dict.fromkeys(job.outputs, number))
        self.ready = [number for number, earlier in enumerate(self._waiting_for) if not earlier]
        self._outcomes: dict[int, Outcome | None] = {}
        self._first_failure: dict[str, int] = {}
        self._reported = 0

    def next_to_start(self) -> int | None:
        number = heapq.heappop(self.ready)
        if not self._is_abandoned(number):
            return number
        self.finish(number, None)
        return None

    def finish(self, number: int, outcome: Outcome | None) -> None:
        self._outcomes[number] = outcome
        if outcome and outcome.status and (group := self._jobs[number].group):
            self._first_failure[group] = min(number, self._first_failure.get(group, number))
        for follower in self._followers[number]:
            self._waiting_for[follower].remove(number)
            if not self._waiting_for[follower]:
                heapq.heappush(self.ready, follower)

    def reportable(self) -> Iterator[tuple[Job, Outcome]]:
        while (number := self._reported) in self._outcomes:
            self._reported += 1
            if (outcome := self._outcomes.pop(number)) and not self._is_abandoned(number):
                yield self._jobs[number], outcome

    def _is_abandoned(self, number: int) -> bool:
        return number > self._first_failure.get(self._jobs[number].group, number)


class _Workers:
    """A thread per running job. Each rings a pipe when it ends, so that one poll serves for tokens too."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._threads: dict[int, threading.Thread] = {}
        self._results: list[tuple[int, Outcome | BaseException]] = []
        self._bell, self._rope = os.pipe()

    @property
    def busy(self) -> int:
        return len(self._threads)

    def start(self, number: int, task: Callable[[], Outcome | None]) -> None:
        def work() -> None:
            try:
                self._results.append((number, task() or Outcome()))
            except BaseException as error:
                self._results.append((number, error))
            os.write(self._rope, b".")

        self._threads[number] = threading.Thread(target=work, daemon=True)
        self._threads[number].start()

    def wait(self, server: jobserver.Jobserver | None) -> Iterator[tuple[int, Outcome]]:
        """Sleep until a job ends or a token may be free, and yield the jobs that have ended."""
        poller = select.poll()
        for descriptor in (self._bell, server.descriptor) if server else (self._bell,):
            poller.register(descriptor, select.POLLIN)
        signals.raise_if_received()
        if not self.busy or self._bell not in dict(poller.poll(_POLL_MILLISECONDS)):
            return
        for _ in os.read(self._bell, 256):
            number, result = self._results.pop(0)
            self._threads.pop(number).join()
            if isinstance(result, BaseException):
                raise result
            yield number, result

    def close(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if not self._threads:
                break
            self._processes.stop(number)  # also for a thread that has yet to start
            alive = [thread for thread in self._threads.values() if thread.is_alive()]
            for thread in alive:
                thread.join(_GRACE_SECONDS / len(alive))
        if not any(thread.is_alive() for thread in self._threads.values()):
            os.close(self._bell)
            os.close(self._rope)
