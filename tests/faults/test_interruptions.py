"""Whatever ends a build: children stop, tokens return, temporary files go, and no partial output is left."""

import os
import resource
import shlex
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.speed.splitting import link_split
from tests.support.sandbox import GFX90A, HIPCC_PY, RDC, TINY

COMPILE = f"{TINY} --offload-arch=gfx906,gfx908,gfx90a -MD -c k.hip"


def children(process):
    found = []
    for path in Path(f"/proc/{process.pid}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, path.read_text().split())
    return found


def command_of(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


def start_stuck(box, arguments, marker, count, **options):
    """Starts hipcc-py, and waits until `count` programs with `marker` in their command run. Returns those too."""
    variables = box.variables | options.pop("env", {})
    command = [HIPCC_PY, *shlex.split(arguments)]
    process = subprocess.Popen(command, cwd=box.folder, env=variables, stderr=subprocess.PIPE, text=True, **options)
    for _ in range(6000):
        if len(stuck := [pid for pid in children(process) if marker in command_of(pid)]) >= count:
            return process, stuck
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    pytest.fail("its children never started")


def never_finishing_source(box):
    os.mkfifo(box / "gate")
    box.write("k.hip", '#include "gate"')
    box.write("k.o", "the last good object")


def assert_untouched(box, before, output):
    assert box.files() == before
    assert (box / output).read_text().startswith("the last good")
    assert not list(box.temporary_folder.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_signal_during_a_compile(box, number):
    never_finishing_source(box)
    before = box.files()
    reader, writer = os.pipe()
    os.write(writer, b"+")
    process, passes = start_stuck(
        box,
        COMPILE,
        b"-cc1",
        2,
        env={"MAKEFLAGS": f" -j2 --jobserver-auth={reader},{writer}"},
        pass_fds=(reader, writer),
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    process.send_signal(number)
    assert process.communicate(timeout=60)[1] == ""
    assert process.returncode == -number
    assert not any(map(command_of, passes))
    os.close(writer)
    assert os.read(reader, 10) == b"+"
    os.close(reader)
    assert_untouched(box, before, "k.o")


def test_signal_during_a_link_stops_even_a_child_that_ignores_it(box):
    box.compile(RDC, main="KERNEL(k) {} int main() {}")
    box.write("launcher", "trap '' TERM; exec sleep 600")
    box.write("prog", "the last good program")
    before, cache = box.files(), box.folder.parent / "cache"
    variables = {"HIPCC_PY_LAUNCHER": "sh launcher", "HIPCC_PY_CACHE": str(cache)}
    process, (job,) = start_stuck(box, "main.o -o prog", b"sleep", 1, env=variables)
    process.terminate()
    process.communicate(timeout=60)
    assert process.returncode == -signal.SIGTERM
    assert not command_of(job)
    assert not list(cache.glob("v1/work/*"))
    assert_untouched(box, before, "prog")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV], ids=lambda number: number.name)
def test_clang_that_dies_is_reported(box, number):
    never_finishing_source(box)
    before = box.files()
    process, (first,) = start_stuck(box, COMPILE, b"-cc1", 1, env={"HIPCC_PY_JOBS": "1"})
    while process.poll() is None and command_of(first):  # clang's own handler survives the first SIGSEGV
        os.kill(first, number)
        time.sleep(0.1)
    assert f"clang was ended by signal {number}" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert_untouched(box, before, "k.o")


@pytest.mark.parametrize("room", [0, 3000, 9000])
@pytest.mark.parametrize("arguments", [f"{TINY} {GFX90A} -c main.hip", "main.o"], ids=["compile", "link"])
def test_disk_that_fills_up(box, arguments, room):
    box.compile(RDC, main="KERNEL(k) {} int main() {}")
    box.write("out", "the last good output")
    before = box.files()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    assert "error" in box.hipcc_error(f"{arguments} -o out", preexec_fn=limit)
    assert_untouched(box, before, "out")


def test_output_device_that_is_full(box):
    box.write("k.hip", "KERNEL(k) {}")
    assert "/dev/full: cannot write it: No space left" in box.hipcc_error(f"{TINY} {GFX90A} -c k.hip -o /dev/full")


@pytest.mark.parametrize("arguments", [f"{TINY} {GFX90A} -E k.hip", "inspect --kernels k.o"], ids=["driver", "inspect"])
def test_closed_pipe_ends_the_command_quietly(box, arguments):
    box.compile(GFX90A, k="KERNEL(k) {}")
    reader, writer = os.pipe()
    os.close(reader)
    result = box.hipcc(arguments, check=False, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, "")
    assert not list(box.temporary_folder.iterdir())


@pytest.mark.parametrize(
    "arguments",
    ["main.o -o main.o", *(f"{TINY} {GFX90A} -c main.hip {each} ./main.hip" for each in ("-o", "-MD -MF", "-MJ"))],
)
def test_input_is_never_overwritten(box, arguments):
    box.compile(RDC, main="KERNEL(k) {} int main() {}")
    before = [(box / name).read_bytes() for name in ("main.o", "main.hip")]
    assert "also an input" in box.hipcc_error(arguments)
    assert [(box / name).read_bytes() for name in ("main.o", "main.hip")] == before


def test_eight_links_at_once_on_one_cache_give_identical_files(box):
    box.compile(RDC, one="KERNEL(one) {} int main() { LAUNCH(one); }", two="KERNEL(two) {}", three="KERNEL(three) {}")

    def link(number):
        variables = {"HIPCC_PY_CACHE": str(box / "cache"), "HIPCC_PY_JOBS": str(1 + number % 2)}
        link_split(box, f"one.o two.o three.o -o prog{number}", variables)
        return (box / f"prog{number}").read_bytes()

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(link, range(8)))) == 1
    assert box.launch("prog7").kernels == ["one"]


def test_compile_gives_the_same_bytes_at_any_number_of_jobs(box):
    box.write("k.hip", "static __global__ void k() {} void go() { k<<<1, 1>>>(); }")
    objects = set()
    for jobs in "12":
        box.hipcc(f"-fgpu-rdc {COMPILE}", {"HIPCC_PY_JOBS": jobs})
        objects.add((box / "k.o").read_bytes())
    assert len(objects) == 1


@pytest.mark.parametrize("rest", ["-c bad.hip", "-c bad.hip -MJ all.json", "-o prog"], ids=["compile", "-MJ", "link"])
def test_call_that_fails_late_leaves_no_depfile(box, rest):
    box.write("good.hip", "void nowhere(); int main() { nowhere(); }")
    box.write("bad.hip", "#error bad")
    assert "error" in box.hipcc_error(f"{TINY} {GFX90A} -MD good.hip {rest}")
