"""Hands images to the HIP runtime, in one child process for each pretend GPU. A child may crash or hang."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple

from hipcc_py.bundler.base.binary import Chunks, pieces_of, size_of
from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.jobs.capacity import machine_slots

from .pretend_gpu import CannotLoad, build_library, pretend

PATIENCE_SECONDS = 60.0  # for one image, and a second more for each megabyte
_START_SECONDS = 60.0
_CHILD = os.path.join(os.path.dirname(__file__), "child.py")
_RUNTIME_VARIABLES = ("AMD_", "CUDA_VISIBLE", "GPU_", "HIP_", "HSA_", "NULLGPU_", "ROC_", "ROCP", "ROCR_")
_LOG_PREFIX = re.compile(r"^:\d:.*? us: *(?:\d+ *: *)?(?:\[(?:pid|tid):[^\]]*\] *)*")
_LOG_LINES, _LOG_LINE_LENGTH, _LOG_SIZE = 4, 240, 1 << 16
_LARGE_IMAGE = 32 << 20
_BYTES_AT_ONCE = 256 << 20  # each child holds a copy of the image


class Request(NamedTuple):
    kernels: Sequence[str] = ()
    variables: Sequence[str] = ()
    wrapper_magic: str = ""  # if given, the image is not loaded but registered, behind a wrapper of this kind


class Failure(NamedTuple):
    step: str  # "open", "start", "register", "load", "kernel" or "variable"; or "crash" or "hang"
    name: str  # of the kernel or variable
    error: str


class Answer(NamedTuple):
    failures: list[Failure]
    log: str  # what the runtime printed meanwhile

    @property
    def is_fatal(self) -> bool:
        return any(each.step in ("crash", "hang") for each in self.failures)

    def words(self, failure: Failure) -> str:
        return f'{failure.error}: "{self.log}"' if self.log else failure.error


class Runtime:
    """Use it in a `with`, which ends the children. `libraries` are opened in order, and the last is libamdhip64."""

    def __init__(self, libraries: Sequence[str]) -> None:
        self.path = libraries[-1]
        self._libraries = libraries
        self._children: dict[TargetId, _Child] = {}
        self._obstacles: dict[TargetId, CannotLoad] = {}
        self._slots = machine_slots()
        with ExitStack() as stack:
            self._folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hipcc-py-load-"))
            self._driver = stack.enter_context(open(build_library(self._folder), "rb"))
            self._image = stack.enter_context(tempfile.TemporaryFile(dir=self._folder))
            self._resources = stack.pop_all()

    def __enter__(self) -> "Runtime":
        return self

    def __exit__(self, *_: object) -> None:
        with self._resources:
            for child in self._children.values():
                child.stop()

    def obstacle(self, gpu: TargetId) -> CannotLoad | None:
        """Why the runtime does not start on this GPU, if it does not."""
        if gpu not in self._children and gpu not in self._obstacles:
            try:
                self._start(gpu)
            except CannotLoad as error:
                self._obstacles[gpu] = error
        return self._obstacles.get(gpu)

    def _start(self, gpu: TargetId) -> None:
        folder = tempfile.mkdtemp(dir=self._folder)
        # The user's settings for real GPUs would hide or rename the pretend one.
        variables = {name: value for name, value in os.environ.items() if not name.startswith(_RUNTIME_VARIABLES)}
        variables |= pretend(gpu, folder)
        variables |= {"AMD_LOG_LEVEL": "1", "AMD_COMGR_CACHE": "0", "NULLGPU_LOG": os.devnull, "TMPDIR": folder}
        # By descriptor, as LD_PRELOAD cannot hold a path with a space or a colon.
        variables["LD_PRELOAD"] = f"/proc/self/fd/{self._driver.fileno()} {os.environ.get('LD_PRELOAD', '')}"
        command = [sys.executable, "-I", "-S", _CHILD, str(gpu), str(self._image.fileno()), *self._libraries]
        child = self._children[gpu] = _Child(command, variables, [self._driver, self._image], f"{folder}/log")
        answer = child.receive(_START_SECONDS)
        if answer.failures:
            self._children.pop(gpu).stop()
            raise self._not_started(gpu, answer)

    def _not_started(self, gpu: TargetId, answer: Answer) -> CannotLoad:
        runtime, words = printable(self.path), answer.words(answer.failures[0])
        if answer.failures[0].step == "open":
            return CannotLoad(f"the runtime {runtime} cannot be opened: {words}", "Run `hipcc-py doctor`.")
        if "cannot be preloaded" in answer.log:
            return CannotLoad(f"the pretend GPU does not run: {words}", "Set TMPDIR to a folder that allows programs.")
        cure = "Use a ROCm that supports this GPU, or name the others with --gpu."
        return CannotLoad(f"{gpu} cannot be pretended, as {runtime} does not start on it: {words}", cure)

    def load(self, image: Chunks, requests: Mapping[TargetId, Request], unpacked: int = 0) -> dict[TargetId, Answer]:
        """Hand one image to each of these GPUs, which have no obstacle. A compressed one has an `unpacked` size."""
        self._image.seek(0)
        self._image.truncate()
        self._image.writelines(pieces_of(image))
        self._image.flush()
        size, gpus, answers = max(size_of(image), unpacked), list(requests), {}
        at_once = max(1, min(self._slots, _BYTES_AT_ONCE // (size + 1)))
        for start in range(0, len(gpus), at_once):
            batch = gpus[start : start + at_once]
            for gpu in batch:
                self._send(gpu, requests[gpu])
            for gpu in batch:
                answers[gpu] = self._receive(gpu, requests[gpu], size)
        return answers

    def _send(self, gpu: TargetId, request: Request) -> None:
        if gpu not in self._children:
            self._start(gpu)
        self._children[gpu].send(request)

    def _receive(self, gpu: TargetId, request: Request, size: int) -> Answer:
        child = self._children[gpu]
        answer = child.receive(PATIENCE_SECONDS + size / 1e6)
        if answer.is_fatal or request.wrapper_magic or size > _LARGE_IMAGE:  # the last two would stay in its memory
            self._children.pop(gpu).stop()
        if answer.is_fatal and child.has_refused:  # that earlier image may be to blame, so a new child decides
            self._send(gpu, request)
            return self._receive(gpu, request, size)
        child.has_refused |= bool(answer.failures)
        return answer


class _Child:
    def __init__(self, command: list[str], variables: dict[str, str], files: list[IO[bytes]], log: str) -> None:
        self.has_refused = False
        self._log, self._log_read = log, 0
        with open(log, "ab") as stderr:
            self._process = subprocess.Popen(
                command,
                env=variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                pass_fds=[file.fileno() for file in files],
            )
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout

    def send(self, request: Request) -> None:
        with suppress(BrokenPipeError):  # `receive` says how it died
            self._requests.write(json.dumps(request._asdict()).encode() + b"\n")
            self._requests.flush()

    def receive(self, seconds: float) -> Answer:
        return Answer(self._failures(seconds), self._new_log())

    def _failures(self, seconds: float) -> list[Failure]:
        line, deadline, poller = b"", time.monotonic() + seconds, select.poll()
        poller.register(self._answers, select.POLLIN)
        while not line.endswith(b"\n"):
            if not poller.poll(1000 * max(0, deadline - time.monotonic())):
                return [Failure("hang", "", f"no answer in {seconds:.0f} s")]
            if not (piece := os.read(self._answers.fileno(), 1 << 20)):
                return [Failure("crash", "", self._ending())]
            line += piece
        return [Failure(step, name, printable(error)) for step, name, error in json.loads(line)]

    def _ending(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_START_SECONDS)
        self.stop()
        status = self._process.returncode
        if status < 0:
            return signal.strsignal(-status) or f"signal {-status}"
        return f"exit status {status}"

    def _new_log(self) -> str:
        """The first messages since the last answer, without the times and addresses that differ from run to run."""
        with open(self._log, "rb") as file:
            file.seek(self._log_read)
            text = file.read(_LOG_SIZE).decode(errors="replace")
            self._log_read = file.seek(0, os.SEEK_END)
        lines = (re.sub(r"0x[0-9a-f]{7,}", "0x...", _LOG_PREFIX.sub("", line)) for line in text.splitlines())
        distinct = dict.fromkeys(" ".join(line.split())[:_LOG_LINE_LENGTH] for line in lines if line.strip())
        return printable(" / ".join(list(distinct)[:_LOG_LINES]))

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._answers.close()
        with suppress(BrokenPipeError):
            self._requests.close()
