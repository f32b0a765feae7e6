"""Whatever ends a build: children stop, tokens return, temporary files go, and no partial output is left."""

import itertools
import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from hipcc_py.driver.compile.pch.choice import SIGHTINGS
from tests.support.full_disk import with_room_for
from tests.support.sandbox import GFX90A, HIPCC_PY, RDC, TINY
from tests.support.splitting import link_split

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


def wait_until(condition, pause=0.01):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def launching(box, launcher):
    return {"HIPCC_PY_LAUNCHER": launcher, "HIPCC_PY_CACHE": str(box.folder.parent / "cache")}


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
    before = box.files()
    process, (job,) = start_stuck(box, "main.o -o prog", b"sleep", 1, env=launching(box, "sh launcher"))
    process.terminate()
    process.communicate(timeout=60)
    assert process.returncode == -signal.SIGTERM
    assert not command_of(job)
    assert not list(box.folder.parent.glob("cache/v1/work/*"))
    assert_untouched(box, before, "prog")


def test_signal_reaches_what_a_child_has_started(box):
    box.compile(RDC, main="KERNEL(k) {} int main() {}")
    box.write("launcher", "sleep 600 & echo $! >started; wait")
    process, _ = start_stuck(box, "main.o -o prog", b"launcher", 1, env=launching(box, "sh launcher"))
    wait_until(lambda: (box / "started").exists() and (box / "started").read_text().endswith("\n"))
    process.terminate()
    process.communicate(timeout=60)
    wait_until(lambda: not command_of(int((box / "started").read_text())))


def test_signal_while_an_extension_is_imported(box):
    box.compile(f"{GFX90A} --offload-arch=gfx906", main="KERNEL(k) {} int main() {}")
    box.hipcc("main.o -o prog")
    before = box.files()
    command = [HIPCC_PY, "repair", "prog", "--keep", "gfx90a", "-o", "out"]
    with subprocess.Popen(command, cwd=box.folder, env=box.variables, stderr=subprocess.PIPE) as process:
        wait_until(lambda: "_lief" in Path(f"/proc/{process.pid}/maps").read_text(), pause=0)
        process.terminate()
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGTERM)
    assert box.files() == before or box.kernels("out") == {"gfx90a": ["k"]}  # it may just have finished
    assert box.files() <= {*before, "out"}


_SIGNAL_AT_STEP = """
import itertools, signal, sys
from hipcc_py.main import main

steps, last = itertools.count(), int(sys.argv.pop(1))

def count(frame, event, _):
    is_watched = frame.f_code.co_filename.endswith(("base/output.py", "base/temporary_folders.py"))
    if is_watched and frame.f_code.co_name != "<module>" and event in ("call", "c_return") and next(steps) == last:
        signal.raise_signal(signal.SIGTERM)

import hipcc_py.commands.bundle
sys.setprofile(count)
sys.exit(main())
"""


def test_signal_at_any_step_of_writing_leaves_no_hidden_folder(box):
    box.write("host", "some code")
    before = box.files()
    arguments = shlex.split("bundle -type=bc -targets=host-x86_64-unknown-linux-gnu -input=host -output=out")
    for step in itertools.count():
        result = box.run([sys.executable, "-c", _SIGNAL_AT_STEP, str(step), *arguments], check=False)
        assert box.files() <= {*before, "out"}, step
        if result.returncode != -signal.SIGTERM:
            break
    assert result.returncode == 0 and step > 20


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
    assert "error" in box.hipcc_error(f"{arguments} -o out", **with_room_for(room))
    assert_untouched(box, before, "out")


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


def test_launched_job_whose_output_arrives_cut_is_run_again_and_not_cached(box):
    box.compile(RDC, main="KERNEL(k) {} int main() {}")
    box.write("launcher", '"$@" && truncate -s 1000 $(grep -rl "^.ELF" "$HIPCC_PY_CACHE/v1/work")')
    assert "did not arrive whole" in box.hipcc("main.o -o prog", launching(box, "sh launcher")).stderr
    box.hipcc("main.o -o again", launching(box, ""))
    assert box.kernels("prog") == box.kernels("again") == {"gfx90a": ["k"]}


@pytest.mark.parametrize(
    "replace", [os.mkfifo, lambda path: (path.touch(), os.truncate(path, 3 << 30))], ids=["pipes", "huge"]
)
def test_cache_whose_files_were_replaced_costs_only_time(box, replace):
    box.compile(RDC, main="KERNEL(k) {} int main() {}")
    box.hipcc("main.o -o first", variables := {"HIPCC_PY_CACHE": str(box / "cache")})
    for path in list(filter(Path.is_file, (box / "cache").rglob("*"))):
        path.unlink()
        replace(path)
    box.hipcc("main.o -o second", variables, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30,) * 2))
    assert (box / "first").read_bytes() == (box / "second").read_bytes()
    assert "Cleared" in box.hipcc("cache clear", variables).stdout


def test_killed_part_of_a_split_link_fails_it(box):
    box.compile(RDC, one="KERNEL(one) {} int main() {}", two="KERNEL(two) {}")
    tools = box / "llvm/bin"
    shutil.copytree(box.toolchain.clang_folder, tools, copy_function=os.symlink)
    (tools / "lld").unlink()
    real = f'exec {box.toolchain.clang_folder}/lld "$@"'
    box.write(
        "llvm/bin/lld", '#!/bin/sh\ntouch "$TMPDIR/litter"; [ -e killed ] || { touch killed; kill -KILL $$; }\n' + real
    )
    (tools / "lld").chmod(0o755)
    with pytest.raises(AssertionError, match="lld was ended by signal 9"):
        link_split(box, f"-B{tools} one.o two.o -o prog", {"HIPCC_PY_CACHE": "off"})
    assert not (box / "prog").exists() and not list(box.temporary_folder.iterdir())


def test_killed_compile_leaves_nothing_once_it_is_repeated(box):
    never_finishing_source(box)
    process, stuck = start_stuck(box, COMPILE, b"-cc1", 1, start_new_session=True)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    wait_until(lambda: not any(map(command_of, stuck)))
    box.write("k.hip", "KERNEL(k) {}")
    box.hipcc(COMPILE)
    assert box.files() == {"gate", "k.hip", "k.o", "k.d"}
    assert not list(box.temporary_folder.iterdir())


def test_compile_that_is_suspended_while_it_precompiles_stalls_no_other(box):
    box.variables["HIPCC_PY_CACHE"] = str(box.folder.parent / "cache")
    box.write("k.hip", "#include <hip/hip_runtime.h>")
    for sighting in range(1, SIGHTINGS):
        box.hipcc(f"{GFX90A} -c k.hip -o {sighting}.o")
    process, _ = start_stuck(box, f"{GFX90A} -c k.hip -o first.o", b"-emit-pch", 1, start_new_session=True)
    os.killpg(process.pid, signal.SIGSTOP)
    try:
        box.hipcc(f"{GFX90A} -c k.hip -o second.o", timeout=60)
    finally:
        os.killpg(process.pid, signal.SIGCONT)
    assert process.communicate()[1] == ""
