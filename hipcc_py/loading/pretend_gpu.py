"""Makes a pretend GPU: a library that stands in for the kernel driver, and the topology that the driver would show.

The runtime, ROCr and COMGR are the real ones. They choose, parse, load and relocate code as they would for a real GPU.
"""

import hashlib
import os
import re
import shutil
import stat
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.gpu.matching import states
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.console import environment
from hipcc_py.toolchain.discovery import find_toolchain

_SOURCE = Path(__file__).with_name("data") / "nullgpu.c"
_GPU_ID, _MEMORY = 4660, 16 << 30  # as in nullgpu.c
_DOORBELLS_OF_64_BITS, _SRAM_ECC = 2 << 12, 1 << 26  # bits of a node's capability
_BUILD_SECONDS = 120
_NEEDS_COMPILER = "Install a C compiler with the headers of libc and Linux (gcc and libc6-dev), or name one in CC."


class CannotLoad(Error):
    """The runtime cannot be asked. That says nothing about the file in hand."""

    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"{cause}. {cure}")
        self.cause, self.cure = cause, cure


def usual_states(gpu: TargetId) -> list[TargetId]:
    """Each way in which the GPU may be running. The first is the driver's default: sramecc on and xnack off."""
    return sorted(states(gpu), key=lambda state: (state.sramecc == "-", state.xnack == "+"))


def build_library(private_folder: str) -> str:
    """The path of the library to preload. It is kept for later runs, or else put in `private_folder`."""
    system = f"{os.uname().machine} {os.confstr('CS_GNU_LIBC_VERSION')}"  # containers may share a temporary folder
    key = hashlib.sha256(_SOURCE.read_bytes() + system.encode()).hexdigest()[:16]
    folder = _own_folder() or private_folder
    library = os.path.join(folder, f"libnullgpu-{key}.so")
    if not os.path.exists(library):
        with tempfile.TemporaryDirectory(dir=folder) as aside:  # first uses may run in parallel
            _compile(built := os.path.join(aside, "libnullgpu.so"))
            os.chmod(built, 0o700)
            os.replace(built, library)
    return library


def _own_folder() -> str | None:
    """What it holds gets run, so it will not do if anyone else could have written there."""
    folder = os.path.join(tempfile.gettempdir(), f"hipcc-py-nullgpu-{os.geteuid()}")
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    status = os.lstat(folder)
    is_private = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077
    return folder if is_private else None


def _compile(output: str) -> None:
    compiler = environment.words("CC") or [_find_compiler()]
    flags = ["-O1", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-pthread", f"-I{_SOURCE.parent}"]
    command = [*compiler, *flags, str(_SOURCE), "-o", output, "-ldl"]
    try:
        run = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_BUILD_SECONDS)
    except OSError as error:
        said = error.strerror or str(error)
    except subprocess.TimeoutExpired:
        said = f"it did not finish in {_BUILD_SECONDS} seconds"
    else:
        if run.returncode == 0 and os.path.exists(output):
            return
        lines = os.fsdecode(run.stderr).splitlines()
        said = next((line for line in lines if "error" in line), lines[-1] if lines else "it wrote no library")
    raise CannotLoad(printable(f"the C compiler {compiler[0]} cannot build the pretend GPU: {said}"), _NEEDS_COMPILER)


def _find_compiler() -> str:
    for name in ("cc", "gcc", "clang"):
        if found := shutil.which(name):
            return found
    with suppress(Error):
        if found := shutil.which("clang", path=find_toolchain().llvm_bin):
            return found
    raise CannotLoad("no C compiler is found, and the pretend GPU needs one on its first use", _NEEDS_COMPILER)


def pretend(state: TargetId, folder: str) -> dict[str, str]:
    """Write the topology of a machine with this GPU into `folder`, and give the variables that lead to it."""
    files = {"generation_id": "1", "system_properties": _table(platform_oem=0)}
    for node, other in ((0, 1), (1, 0)):  # the host and the GPU, with a PCIe link between them
        files[f"nodes/{node}/gpu_id"] = str(node * _GPU_ID)
        files[f"nodes/{node}/mem_banks/0/properties"] = _table(
            heap_type=node, size_in_bytes=_MEMORY, width=64, mem_clk_max=1000
        )
        files[f"nodes/{node}/io_links/0/properties"] = _table(type=2, node_from=node, node_to=other, weight=20, flags=1)
    files["nodes/0/properties"] = _table(cpu_cores_count=1, mem_banks_count=1, io_links_count=1)
    files["nodes/1/properties"] = _gpu_properties(state)
    files["nodes/1/caches/0/properties"] = _table(processor_id_low=0, level=1, size=16, cache_line_size=64, type=9)
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    variables = {"NULLGPU_TOPOLOGY": folder, "HSA_XNACK": "1" if state.xnack == "+" else "0"}
    if state.processor.startswith(("gfx6", "gfx7", "gfx8")):  # their textures need tiling tables from the driver
        variables["HSA_DISABLE_IMAGE"] = "1"
    return variables


def _gpu_properties(state: TargetId) -> str:
    if (match := re.fullmatch(r"gfx(\d{1,2})(\d)([0-9a-f])", state.processor)) is None:
        raise CannotLoad(f"{state.processor} cannot be pretended: no GPU has that name", "Name a GPU with --gpu.")
    major, minor, stepping = int(match[1]), int(match[2]), int(match[3], 16)
    wavefront, simds = (64, 4) if major < 10 else (32, 2)
    return _table(
        gfx_target_version=major * 10000 + minor * 100 + stepping,
        capability=_DOORBELLS_OF_64_BITS | (_SRAM_ECC if state.sramecc == "+" else 0),
        wave_front_size=wavefront,
        simd_per_cu=simds,
        simd_count=8 * simds,
        cu_per_simd_array=8,
        array_count=1,
        simd_arrays_per_engine=1,
        max_waves_per_simd=32 // simds,
        max_slots_scratch_cu=32,
        lds_size_in_kb=64,
        mem_banks_count=1,
        caches_count=1,
        io_links_count=1,
        vendor_id=0x1002,
        device_id=1,
        location_id=256,
        drm_render_minor=128,
        max_engine_clk_fcompute=1000,
        fw_version=1000,
        num_cp_queues=24,
        num_sdma_engines=2,
    )


def _table(**properties: int) -> str:
    return "\n".join(f"{name} {value}" for name, value in properties.items())
