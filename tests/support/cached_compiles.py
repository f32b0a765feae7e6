"""Compiles a file plainly and with the cache, and holds the two to the same result."""

import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from tests.support.sandbox import HIPCC_PY
from tests.support.splitting import reuse
from tests.support.toolchains import REPOSITORY

# Clang forces a header of this name on every HIP file. A tiny one in its place makes each pass quick.
WRAPPER = "system/__clang_hip_runtime_wrapper.h"
QUICK = (
    "-nogpuinc -nobuiltininc -nostdinc++ -Xclang -internal-isystem -Xclang system "
    "-include __clang_hip_runtime_wrapper.h -Wall"
)

# A header is precompiled only once it has been seen often. This command does it at first sight.
_AT_ONCE = """
import sys
from hipcc_py.main import main
from hipcc_py.driver.compile.pch import choice
choice.SIGHTINGS = 1
sys.exit(main())
"""


class Result(NamedTuple):
    status: int
    diagnostics: str
    object: bytes | None
    depfile: bytes | None


def use_tiny_toolchain(box, more=""):
    """For `QUICK`, with a cache of its own."""
    box.write(WRAPPER, (REPOSITORY / "tests/support/tiny_hip.h").read_text() + more)
    box.variables["HIPCC_PY_CACHE"] = str(box.folder.parent / "cache")


def precompiled(box, text):
    """How many precompiled headers hold this name."""
    images = (box.folder.parent / "cache/v1/preambles").glob("*.pch")
    return sum(text.encode() in path.read_bytes() for path in images)


def compile_once(box, flags, source, env=None, eagerly=False, with_results=False):
    """The result, and how many passes used a precompiled header. Earlier results would hide all other shortcuts."""
    if not (with_results or env):
        shutil.rmtree(Path(box.variables["HIPCC_PY_CACHE"]) / "v1/manifests", ignore_errors=True)
    for name in ("a.o", "a.d"):
        (box / name).unlink(missing_ok=True)
    command = [sys.executable, "-c", _AT_ONCE] if eagerly else [HIPCC_PY]
    run = box.run([*command, *shlex.split(flags), "-c", source, "-o", "a.o", "--hipcc-time"], env, check=False)
    diagnostics, *report = re.split(r"hipcc-py: [\d.]+ s in all", run.stderr)
    print(*report)  # for when a test fails
    (box.folder.parent / "report").write_text("".join(report))
    outputs = [(box / name).read_bytes() if (box / name).exists() else None for name in ("a.o", "a.d")]
    return Result(run.returncode, diagnostics, *outputs), reuse("".join(report), "precompiled headers")[0]


def last_report(box):
    """What --hipcc-time said of the last compile."""
    return (box.folder.parent / "report").read_text()


def compile_plainly(box, flags, source="a.hip"):
    return compile_once(box, f"{flags} --hipcc-link=whole", source, {"HIPCC_PY_CACHE": "off"})[0]


def assert_same_with_cache(box, flags, times=1, source="a.hip", eagerly=False):
    """Compiles `times` times with the cache. Returns the result, and the last one's reuse."""
    expected = compile_plainly(box, flags, source)
    for _ in range(times):
        result, reused = compile_once(box, flags, source, eagerly=eagerly)
        assert result.diagnostics == expected.diagnostics
        assert result.depfile == expected.depfile
        assert result == expected
    return expected, reused
