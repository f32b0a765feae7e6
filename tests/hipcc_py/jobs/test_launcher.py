"""Passes and code generation through HIPCC_PY_LAUNCHER, on a real Slurm with one node."""

import getpass
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.cached_compiles import QUICK, compile_once, compile_plainly, last_report, use_tiny_toolchain
from tests.support.sandbox import GFX90A, HIPCC_PY, RDC
from tests.support.splitting import link_split
from tests.support.toolchains import CLANG_23, REPOSITORY, ROCM_7, on_toolchains

OBJECTS = "one.o two.o three.o"
FLAGS = f"{QUICK} {GFX90A} --offload-arch=gfx906 -MMD -Iinc"
SOURCE = '#include "main.h"\nKERNEL(k) { int unused; *out = VALUE; } int host() { return VALUE; }'


def build_objects(box):
    box.compile(RDC, one="KERNEL(one) {} int main() {}", two="KERNEL(two) {}", three="KERNEL(three) {}")
    link_split(box, f"{OBJECTS} -o local", {"HIPCC_PY_CACHE": "off"})


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def slurm():
    """Yields the path of its configuration."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # short, as a socket's path must be
        folder.chmod(0o755)
        (folder / "key").write_bytes(os.urandom(64))
        (folder / "key").chmod(0o600)
        user = getpass.getuser()
        (folder / "slurm.conf").write_text(
            f"ClusterName=test\nSlurmctldHost=localhost\nSlurmctldPort={free_port()}\nSlurmdPort={free_port()}\n"
            f"SlurmUser={user}\nSlurmdUser={user}\nAuthInfo=socket={folder}/munge\n"
            f"StateSaveLocation={folder}\nSlurmdSpoolDir={folder}\nJobCompType=jobcomp/filetxt\nJobCompLoc={folder}/jobs\n"
            f"SlurmctldPidFile={folder}/ctld.pid\nSlurmdPidFile={folder}/d.pid\n"
            "ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\nSelectType=select/cons_tres\n"
            "SelectTypeParameters=CR_CPU_Memory\nSlurmdParameters=config_overrides\nReturnToService=2\n"
            "NodeName=n1 NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=4 RealMemory=16000\n"
            "PartitionName=all Nodes=n1 Default=YES\n"
        )
        variables = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": "/usr/sbin:/usr/bin:/bin"}

        def start(command, is_up):
            log = stack.enter_context((folder / f"{command[0]}.log").open("w+"))
            daemon = stack.enter_context(subprocess.Popen(command, env=variables, stdout=log, stderr=log))
            stack.callback(daemon.terminate)
            for _ in range(600):
                if is_up():
                    return
                assert daemon.poll() is None, Path(log.name).read_text()
                time.sleep(0.1)
            pytest.fail(Path(log.name).read_text())

        def node_state():
            return subprocess.run(["sinfo", "-h", "-o%T"], env=variables, capture_output=True, text=True).stdout.strip()

        files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
        start(["munged", "-F", "-f", f"--socket={folder}/munge", *files], (folder / "munge").exists)
        start(["slurmctld", "-D"], node_state)
        start(["slurmd", "-D", "-N", "n1"], lambda: node_state() == "idle")
        yield folder / "slurm.conf"


def assert_jobs(slurm, state, count):
    for _ in range(300):
        if (found := len(re.findall(f"JobState={state}", slurm.with_name("jobs").read_text()))) == count:
            break
        time.sleep(0.1)
    assert found == count


def test_link_through_slurm_is_byte_identical(box, prebuilt, slurm):
    prebuilt(build_objects)
    variables = {"HIPCC_PY_LAUNCHER": "srun -n1", "HIPCC_PY_JOBS": "3", "HIPCC_PY_CACHE": str(box / "cache")}
    assert "warning" not in link_split(box, f"{OBJECTS} -o prog", variables | {"SLURM_CONF": str(slurm)})
    assert (box / "prog").read_bytes() == (box / "local").read_bytes()
    assert not list((box / "cache/v1/work").iterdir())
    assert_jobs(slurm, "COMPLETED", 3)


@pytest.mark.parametrize("launcher", ["false", "true", "no-such-launcher -n1"])
def test_job_whose_launcher_fails_runs_here_with_a_warning(box, prebuilt, launcher):
    prebuilt(build_objects)
    said = link_split(box, f"{OBJECTS} -o prog", {"HIPCC_PY_LAUNCHER": launcher, "HIPCC_PY_CACHE": str(box / "cache")})
    assert said.count("warning: the launcher in HIPCC_PY_LAUNCHER failed") == 1
    assert (box / "prog").read_bytes() == (box / "local").read_bytes()


def test_launched_jobs_are_not_limited_by_this_machines_cpus(box, prebuilt):
    prebuilt(build_objects)
    # Each waits for all three to have started.
    wait = 'for _ in $(seq 600); do [ $(ls started | wc -l) = 3 ] && exec "$@"; sleep 0.1; done; exit 1'
    box.write("launcher", f"mkdir -p started; touch started/$$; {wait}")
    variables = {"HIPCC_PY_LAUNCHER": "sh launcher", "HIPCC_PY_JOBS": "3", "HIPCC_PY_CACHE": str(box / "cache")}
    assert "warning" not in link_split(box, f"{OBJECTS} -o prog", variables)
    assert len(list((box / "started").iterdir())) == 3


def test_documented_srun_line_runs_side_by_side_inside_one_allocation(box, prebuilt, slurm):
    prebuilt(build_objects)
    (line,) = re.findall(r'HIPCC_PY_LAUNCHER="(srun .*?)"', (REPOSITORY / "docs/performance.md").read_text())
    wait = 'for _ in $(seq 100); do [ $(ls started | wc -l) = 3 ] && exec "$@"; sleep 0.1; done; exit 1'
    box.write("together", f"touch started/$$; {wait}")
    (box / "started").mkdir()
    variables = {"HIPCC_PY_LAUNCHER": f"{line} sh together", "HIPCC_PY_CACHE": str(box / "cache")}
    said = link_split(box, f"{OBJECTS} -o prog", variables | {"SLURM_CONF": str(slurm)}, front=["salloc", "-Q", "-n4"])
    assert "warning" not in said
    assert (box / "prog").read_bytes() == (box / "local").read_bytes()


def write_project(box):
    use_tiny_toolchain(box)
    box.write("inc/main.h", "#pragma once\n#define VALUE 1")
    box.write("a.hip", SOURCE)


def through(box, launcher, flags=FLAGS, **variables):
    return compile_once(box, flags, "a.hip", {"HIPCC_PY_LAUNCHER": launcher, **variables})[0]


def on_node_with(box, change):
    """A launcher whose jobs see the files as a shell command has changed them."""
    box.write("node", f'exec unshare --mount --map-root-user sh -ec \'{change}; exec "$@"\' - "$@"')
    return "sh node"


def test_passes_on_slurm_give_the_local_results(box, slurm):
    write_project(box)
    assert through(box, "srun -n1", SLURM_CONF=str(slurm)) == compile_plainly(box, FLAGS)
    assert_jobs(slurm, "COMPLETED", 3)
    assert through(box, "false") == compile_plainly(box, FLAGS)  # the nodes have filled the cache

    named = f"{FLAGS} --hipcc-precompile=main.h"
    local, served = compile_once(box, named, "a.hip", {"HIPCC_PY_CACHE": str(box / "local")})
    assert (through(box, "srun -n1", named, SLURM_CONF=str(slurm)), served) == (local, 3)
    assert json.loads(box.hipcc("cache --json").stdout)["kinds"][1]["hits"] == 3

    box.write("a.hip", "KERNEL(k) { undeclared(); }")
    failed = through(box, "srun -n1", SLURM_CONF=str(slurm))
    assert (failed.status, failed.diagnostics) == compile_plainly(box, FLAGS)[:2]


def test_interrupt_leaves_no_step_on_slurm(box, slurm):
    write_project(box)
    box.write("a.hip", "constexpr long spin() { long n = 0; while (++n); return n; } constexpr long never = spin();")
    variables = box.variables | {"HIPCC_PY_LAUNCHER": "srun -n1", "SLURM_CONF": str(slurm)}
    command = [HIPCC_PY, *shlex.split(FLAGS), "-std=c++17", "-fconstexpr-steps=2000000000", "-c", "a.hip"]

    def wait_until(clang_runs):
        for _ in range(600):
            is_running = not box.run(["pgrep", "-f", f"cc1.*{box.folder}"], check=False).returncode
            if is_running if clang_runs else not (is_running or box.run("squeue -h", variables).stdout):
                return
            time.sleep(0.1)
        pytest.fail("the step does not start" if clang_runs else "a step is left")

    with subprocess.Popen(command, cwd=box.folder, env=variables, stderr=subprocess.PIPE) as process:
        try:
            wait_until(clang_runs=True)
        finally:
            process.send_signal(signal.SIGTERM)
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGTERM)
    wait_until(clang_runs=False)
    assert not list((box.folder.parent / "cache/v1/work").iterdir())


@pytest.mark.parametrize(
    "change",
    ["mount --bind other.h inc/main.h", "mount --bind empty inc", "mount --bind clang {clang_folder}/clang"],
    ids=["other-header", "lacks-a-folder", "other-compiler"],
)
def test_node_that_differs_is_not_believed(box, change):
    write_project(box)
    for name in ("other.h", "later/main.h"):
        box.write(name, "#define VALUE 2")
    (box / "empty").mkdir()
    (box / "clang").write_bytes((box.toolchain.clang_folder / "clang").read_bytes() + b"patched")
    (box / "clang").chmod(0o755)
    flags = f"{FLAGS} -Ilater"
    result = through(box, on_node_with(box, change.format(clang_folder=box.toolchain.clang_folder)), flags)
    assert re.search("warning: the launcher.* has (other headers|another compiler)", result.diagnostics)
    assert result[2:] == compile_plainly(box, flags)[2:]


def test_node_that_only_lacks_an_unused_header_is_believed(box):
    write_project(box)
    box.write("inc/main.h", "#define VALUE 1\n#ifdef NEVER\n#include <unused.h>\n#endif")
    box.write("more/unused.h", "")
    (box / "empty").mkdir()
    assert through(box, on_node_with(box, "mount --bind empty more"), f"{FLAGS} -Imore") == compile_plainly(
        box, f"{FLAGS} -Imore"
    )


@pytest.mark.parametrize(("variables", "most"), [({}, 3), ({"MAKEFLAGS": "-j1"}, 1), ({"HIPCC_PY_JOBS": "2"}, 2)])
def test_launched_passes_are_held_to_makes_slots_and_not_to_this_machine(box, variables, most):
    write_project(box)
    wait = f"for _ in $(seq 100); do [ $(ls started | wc -l) -ge {most} ] && break; sleep 0.1; done"
    box.write("launcher", f'touch started/$$ running/$$; {wait}; ls running | wc -l >>seen; "$@"; rm running/$$')
    box.run("mkdir started running")
    box.run(
        f"taskset -c {min(os.sched_getaffinity(0))} {HIPCC_PY} {FLAGS} -c a.hip",
        {"HIPCC_PY_LAUNCHER": "sh launcher", **variables},
    )
    assert max(map(int, (box / "seen").read_text().split())) == most


@on_toolchains(ROCM_7, CLANG_23)
def test_current_clangs_run_no_pass_and_generate_no_code_here(box):
    write_project(box)
    assert through(box, "env") == compile_plainly(box, FLAGS)
    shutil.rmtree(box.folder.parent / "cache")
    through(box, "env")
    here = [line for line in last_report(box).splitlines() if "on a node" not in line]
    assert not re.search("compile for|generate code" + "|link for" * (box.toolchain is CLANG_23), "\n".join(here))
