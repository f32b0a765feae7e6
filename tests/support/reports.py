"""Running the subcommands that look at a file, and making the files that they look at."""

import json
import shlex
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tests.support import fat_binary
from tests.support.sandbox import GFX90A, TINY, Result, Sandbox
from tests.support.toolchains import REPOSITORY

SAMPLES = REPOSITORY / ".toolchains" / "samples"
TWO_TARGETS = f"{GFX90A} --offload-arch=gfx1030"
ID = "hipv4-amdgcn-amd-amdhsa--"


def run(box: Sandbox, arguments: str, status: int = 0, **options: Any) -> Result:
    result = box.hipcc(arguments, check=False, **options)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def run_json(box: Sandbox, arguments: str, status: int = 0) -> Any:
    return json.loads(run(box, f"{arguments} --json", status).stdout)


def plain_clang(box: Sandbox, arguments: str) -> None:
    """Builds without hipcc-py, which would refuse to make most broken files."""
    runtime = box.toolchain.build_variables.get("HIP_LIB_PATH", "/usr/lib")
    flags = f"{TINY} -nogpulib --rocm-path=/usr --hip-version=5.2.21153 --hip-link -L{runtime} -w"
    arguments += " -lamdhip64" * (box.toolchain.major > 22)
    box.run([str(box.toolchain.clang_folder / "clang++"), *shlex.split(f"{flags} {arguments}")])


def two_units(box: Sandbox) -> None:
    """`prog`, with two bundles of two targets; its objects; and `gfx90a.co` and `gfx1030.co`, which hold `first`."""
    first = "__device__ int counter; KERNEL(first) { *out = counter; } int main() { LAUNCH(first); }"
    box.compile(f"{TWO_TARGETS} -fPIC", first=first, second="KERNEL(second) { *out = 2; }")
    box.hipcc("first.o second.o -o prog")
    for entry in fat_binary.entries(box / "first.o"):
        (box / f"{entry.target}.co").write_bytes(entry.image)


def bundle_of(entries: dict[str, bytes]) -> bytes:
    """A plain bundle, written without the code under test."""
    offset = 32 + sum(24 + len(name.encode()) for name in entries)
    table = fat_binary.PLAIN_MAGIC + struct.pack("<Q", len(entries))
    for name, payload in entries.items():
        table += struct.pack("<QQQ", offset, len(payload), len(name.encode())) + name.encode()
        offset += len(payload)
    return table + b"".join(entries.values())


def edit(path: Path, change: Callable[[bytes], bytes]) -> None:
    before = path.read_bytes()
    after = change(before)
    assert after != before
    path.write_bytes(after)


def patched(data: bytes, offset: int, new: bytes) -> bytes:
    return data[:offset] + new + data[offset + len(new) :]
