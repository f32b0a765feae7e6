"""Runs a graph of jobs in parallel, with results in the order of the plan."""

import heapq
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial

from hipcc_py.console import signals
from hipcc_py.linker.interface.jobs import Job, Outcome

from .jobserver import Jobserver
from .processes import Processes
from .slots import Slots
from .timeline import Timeline

_GRACE_SECONDS = 2
_POLL_MILLISECONDS = 200  # neither an idle core ends the wait, nor a signal that comes just before it


class Scheduler:
    def __init__(self, scratch_path: Callable[[str], str], timeline: Timeline) -> None:
        self._processes = Processes(scratch_path, timeline)
        self._slots = Slots()
        self._local_programs = threading.Semaphore(self._slots.most_here)

    def run(self, jobs: Sequence[Job], report: Callable[[Job, Outcome], None], elsewhere: bool = False) -> None:
        """Run the jobs, and report each in order. What follows a failure in its group is not reported.

        The first job takes the caller's slot, so a running job may call this too. Each further one borrows a slot.
        """
        graph, workers, slots, held = _JobGraph(jobs), _Workers(self._processes), self._slots, 1
        try:
            while graph.ready or workers.busy:
                while graph.ready and (workers.busy < held or slots.borrow(elsewhere)):
                    held = max(held, workers.busy + 1)
                    if (number := graph.next_to_start()) is not None:
                        workers.start(number, partial(jobs[number].run, self._spawn))
                spare = held - max(1, workers.busy)
                held -= spare
                slots.give_back(spare, elsewhere)
                wants_token = graph.ready and slots.has_room(elsewhere)
                for number, outcome in workers.wait(slots.jobserver if wants_token else None):
                    graph.finish(number, outcome)
                for job, outcome in graph.reportable():
                    report(job, outcome)
        finally:
            workers.close()
            slots.give_back(held - 1, elsewhere)

    def _spawn(self, job: Job) -> Outcome:
        """A job that was meant for another machine may have to run its programs here."""
        with nullcontext() if job.is_launched else self._local_programs:
            return self._processes.spawn(job)


class _JobGraph:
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

    def start(self, number: int, task: Callable[[], Outcome]) -> None:
        def work() -> None:
            try:
                self._results.append((number, task()))
            except BaseException as error:
                self._results.append((number, error))
            os.write(self._rope, b".")

        self._threads[number] = threading.Thread(target=work, daemon=True)
        self._threads[number].start()

    def wait(self, server: Jobserver | None) -> Iterator[tuple[int, Outcome]]:
        """Sleep until a job ends or a token may be free, and yield the jobs that have ended."""
        poller = select.poll()
        poller.register(self._bell, select.POLLIN)
        if server:
            poller.register(server.descriptor, select.POLLIN)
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
