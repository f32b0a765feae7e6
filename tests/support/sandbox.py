"""A folder in which a test writes sources, runs hipcc-py and other programs, and has the results judged.

    def test_kernel_in_an_archive_launches(box):
        box.compile(RDC, kern="KERNEL(k) {} void go() { LAUNCH(k); }", main="void go(); int main() { go(); }")
        box.run("ar rcs libk.a kern.o")
        box.hipcc(f"{RDC} main.o libk.a -o prog")
        assert box.kernels("prog") == {"gfx90a": ["k"]}
        assert box.launch("prog").kernels == ["k"]

A command is a list of words, or a string that is split as a shell would; no shell runs.
"""

import re
import shlex
import subprocess
import sys
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tests.support import comgr, fat_binary, nullgpu
from tests.support.toolchains import Toolchain

HIPCC_PY = str(Path(sys.executable).with_name("hipcc-py"))
GFX90A = "--offload-arch=gfx90a"
RDC = f"-fgpu-rdc {GFX90A}"
TINY = shlex.join(["-nogpuinc", "-include", str(Path(__file__).with_name("tiny_hip.h"))])
HANG_SECONDS = 300

Command = str | Sequence[str]
Variables = Mapping[str, str]
Result = subprocess.CompletedProcess[str]


class Launch(NamedTuple):
    kernels: list[str]  # in launch order
    stdout: str


class Sandbox:
    def __init__(self, root: Path, toolchain: Toolchain, session_folder: Path) -> None:
        self.toolchain = toolchain
        self.folder = root / "work"
        self.temporary_folder = root / "tmp"
        self._gpu_log = root / "nullgpu.log"
        self._session_folder = session_folder
        self.folder.mkdir(parents=True)
        self.temporary_folder.mkdir()
        self.variables = {
            "PATH": "/usr/bin:/bin",
            "LC_ALL": "C.UTF-8",
            "HOME": str(root),
            "TMPDIR": str(self.temporary_folder),
            "HIPCC_PY_CACHE": str(session_folder / "cache"),
            "AMD_COMGR_CACHE_DIR": str(session_folder / "comgr"),  # or each launch compiles the runtime's own kernels
            **toolchain.build_variables,
        }

    def __truediv__(self, name: str) -> Path:
        return self.folder / name

    def write(self, name: str, text: str) -> None:
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text) + "\n")

    def files(self) -> set[str]:
        return {str(path.relative_to(self.folder)) for path in self.folder.rglob("*")}

    def run(self, command: Command, env: Variables | None = None, check: bool = True, **options: Any) -> Result:
        """Runs any program, with `env` added to a clean environment. Other options go to `subprocess.run`."""
        words = _words(command)
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": HANG_SECONDS}
        result = subprocess.run(words, cwd=self.folder, env={**self.variables, **(env or {})}, **defaults | options)
        assert not check or result.returncode == 0, f"status {result.returncode}: {shlex.join(words)}\n{result.stderr}"
        return result

    def hipcc(self, arguments: Command, env: Variables | None = None, **options: Any) -> Result:
        """Runs hipcc-py, which must succeed."""
        return self.run([HIPCC_PY, *_words(arguments)], env, **options)

    def hipcc_error(self, arguments: Command, env: Variables | None = None, **options: Any) -> str:
        """Runs hipcc-py, which must fail without crashing and leave no new file. Returns its message."""
        before = self.files()
        result = self.hipcc(arguments, env, check=False, **options)
        assert result.returncode > 0, f"status {result.returncode}, but it must fail\n{result.stderr}"
        assert "Traceback" not in result.stderr, result.stderr
        assert self.files() == before
        return result.stderr

    def debian_hipcc(self, arguments: Command) -> Result:
        return self.run(["/usr/bin/hipcc", *_words(arguments)], {"HIP_PLATFORM": "amd"})

    def compile(self, flags: str, **sources: str) -> None:
        """Makes NAME.o of each NAME=source, with `tiny_hip.h` in place of HIP's headers."""
        for name, source in sources.items():
            self.write(f"{name}.hip", source)
        self.hipcc(f"{TINY} {flags} -c " + " ".join(f"{name}.hip" for name in sources))

    def kernels(self, name: str) -> dict[str, list[str]]:
        """The sorted kernels of each target, as COMGR lists them.

        Fails if COMGR rejects a code object, or if its entry, header and note disagree on the target.
        """
        entries = fat_binary.entries(self / name)
        verdicts = comgr.read(self.toolchain.comgr, [entry.image for entry in entries])
        found: dict[str, list[str]] = {}
        for entry, verdict in zip(entries, verdicts, strict=True):
            assert verdict.isa, f"COMGR rejects {entry.id} in {name}"
            assert entry.id.partition("-")[2] == verdict.isa
            assert entry.target == re.sub(
                r".*amdhsa-(unknown)?-", "", verdict.note_target
            )  # triples vary from clang 23
            found[entry.target] = sorted(found.get(entry.target, []) + verdict.kernels)
        return found

    def launch(self, program: str, gpu: str = nullgpu.MI250X) -> Launch:
        """Runs a program, which must succeed, on the toolchain's HIP runtime. Kernels are logged, not executed."""
        result = self.run_with_gpu([str(self / program)], gpu, self.toolchain.run_variables)
        return Launch(nullgpu.launched_kernels(self._gpu_log), result.stdout)

    def run_with_gpu(self, command: Command, gpu: str, env: Variables | None = None, **options: Any) -> Result:
        variables = {"AMD_LOG_LEVEL": "1", **nullgpu.variables(gpu, self._gpu_log), **(env or {})}
        return self.run(command, variables, **options)

    def share_temporary_folder(self) -> None:
        """For `check --load` and `doctor`, which build the pretend GPU there: once for all tests, this way."""
        self.variables["TMPDIR"] = str(self._session_folder)


def _words(command: Command) -> list[str]:
    return shlex.split(command) if isinstance(command, str) else list(command)
