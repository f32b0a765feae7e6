"""Code generation through HIPCC_PY_LAUNCHER, on a real Slurm with one node."""

import getpass
import os
import re
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.sandbox import RDC
from tests.support.splitting import link_split
from tests.support.toolchains import REPOSITORY

OBJECTS = "one.o two.o three.o"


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


def test_link_through_slurm_is_byte_identical(box, prebuilt, slurm):
    prebuilt(build_objects)
    variables = {"HIPCC_PY_LAUNCHER": "srun -n1", "HIPCC_PY_JOBS": "3", "HIPCC_PY_CACHE": str(box / "cache")}
    assert "warning" not in link_split(box, f"{OBJECTS} -o prog", variables | {"SLURM_CONF": str(slurm)})
    assert (box / "prog").read_bytes() == (box / "local").read_bytes()
    assert not list((box / "cache/v1/work").iterdir())
    for _ in range(100):
        if (completed := slurm.with_name("jobs").read_text().count("JobState=COMPLETED")) == 3:
            break
        time.sleep(0.1)
    assert completed == 3


@pytest.mark.parametrize("launcher", ["false", "true", "no-such-launcher -n1"])
def test_job_whose_launcher_fails_runs_here_with_a_warning(box, prebuilt, launcher):
    prebuilt(build_objects)
    said = link_split(box, f"{OBJECTS} -o prog", {"HIPCC_PY_LAUNCHER": launcher, "HIPCC_PY_CACHE": str(box / "cache")})
    assert said.count("warning: the launcher in HIPCC_PY_LAUNCHER failed for 3 of 3") == 1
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
