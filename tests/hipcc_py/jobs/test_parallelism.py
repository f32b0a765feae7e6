"""Jobs run in parallel, within every limit that applies. These tests need two CPUs."""

import os
import shlex
import signal
import subprocess
from collections.abc import Iterator
from typing import Any, NamedTuple

import pytest

from tests.support.gates import Gates
from tests.support.sandbox import HIPCC_PY, TINY


class Jobserver(NamedTuple):
    reader: int
    writer: int
    options: dict[str, Any]  # for Sandbox.hipcc

    def tokens(self) -> bytes:
        os.write(self.writer, b"$")  # so that the read cannot block
        return os.read(self.reader, 100)[:-1]


@pytest.fixture(params=["pipe", "fifo"])
def jobserver(request, tmp_path) -> Iterator[Jobserver]:
    """An empty one, in the style of make 4.3 or of make 4.4."""
    if request.param == "pipe":
        reader, writer = os.pipe()
        options = {"env": {"MAKEFLAGS": f" -j8 --jobserver-auth={reader},{writer}"}, "pass_fds": (reader, writer)}
    else:
        fifo = tmp_path / "jobserver"
        os.mkfifo(fifo)
        reader, writer = os.open(fifo, os.O_RDWR), os.open(fifo, os.O_WRONLY)
        options = {"env": {"MAKEFLAGS": f" -j8 --jobserver-auth=fifo:{fifo}"}}
    yield Jobserver(reader, writer, options)
    os.close(reader)
    os.close(writer)


@pytest.fixture
def gates(box) -> Gates:
    return Gates(box)


def test_targets_compile_in_parallel(box, gates):
    arguments = gates.source("k")
    assert gates.most_at_once(lambda: box.hipcc(arguments), wait_for=2) >= 2
    assert box.kernels("k.o") == {target: ["k"] for target in ("gfx900", "gfx906", "gfx908", "gfx90a")}


@pytest.mark.parametrize("jobs", [1, 2])
def test_jobs_variable_is_the_limit(box, gates, jobs):
    arguments = gates.source("k")
    assert gates.most_at_once(lambda: box.hipcc(arguments, {"HIPCC_PY_JOBS": str(jobs)}), wait_for=jobs) == jobs


def test_cpu_affinity_is_the_limit(box, gates):
    command = f"taskset --cpu-list {min(os.sched_getaffinity(0))} '{HIPCC_PY}' {gates.source('k')}"
    assert gates.most_at_once(lambda: box.run(command), wait_for=1) == 1


@pytest.mark.parametrize("tokens", [b"", b"x"], ids=["no-token", "one-token"])
def test_jobserver_is_the_limit_and_gets_its_tokens_back(box, gates, jobserver, tokens):
    os.write(jobserver.writer, tokens)
    arguments, jobs = gates.source("k"), 1 + len(tokens)
    assert gates.most_at_once(lambda: box.hipcc(arguments, **jobserver.options), wait_for=jobs) == jobs
    assert jobserver.tokens() == tokens


def test_jobserver_gets_its_tokens_back_after_an_error(box, jobserver):
    os.write(jobserver.writer, b"+++")
    box.write("bad.hip", "#error no")
    box.hipcc_error(f"{TINY} --offload-arch=gfx906,gfx908,gfx90a -c bad.hip", **jobserver.options)
    assert jobserver.tokens() == b"+++"


def test_two_compilations_share_the_jobs_of_a_real_make(box, gates):
    rules = "".join(f"{name}:\n\t+'{HIPCC_PY}' {gates.source(name)}\n" for name in "ab")
    (box / "Makefile").write_text(rules)
    assert gates.most_at_once(lambda: box.run("make -j2 a b"), wait_for=2) == 2


def test_jobserver_that_make_did_not_pass_on_is_survived(box):
    box.write("k.hip", "KERNEL(k) {}")
    box.hipcc(f"{TINY} --offload-arch=gfx906,gfx90a -c k.hip", {"MAKEFLAGS": " -j8 --jobserver-auth=3,4"})
    assert sorted(box.kernels("k.o")) == ["gfx906", "gfx90a"]


def test_calls_share_the_cores_when_no_jobserver_does(box):
    gates = Gates(box)
    calls = " & ".join(f"{HIPCC_PY} {gates.source(name)}" for name in "abc")
    two = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    most = gates.most_at_once(lambda: box.run(["taskset", "-c", two, "sh", "-c", f"{calls} & wait"]), wait_for=3)
    assert 3 <= most <= 4


def test_suspended_call_holds_no_core(box):
    os.mkfifo(box / "gate")
    box.write("stuck.hip", '#include "gate"')
    command = [HIPCC_PY, *shlex.split(f"{TINY} --offload-arch=gfx906,gfx908 -c stuck.hip")]
    with subprocess.Popen(command, cwd=box.folder, env=box.variables, start_new_session=True) as stuck:
        try:
            with open(box / "gate", "w"):  # opens once a pass waits there
                os.killpg(stuck.pid, signal.SIGSTOP)
                gates = Gates(box)
                arguments = gates.source("k")
                assert gates.most_at_once(lambda: box.hipcc(arguments), wait_for=2) >= 2
        finally:
            os.killpg(stuck.pid, signal.SIGKILL)
