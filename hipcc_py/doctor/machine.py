"""Finds the GPUs that a program would see here: which there are, and which of them the variables hide."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from hipcc_py.bundler.base.errors import FormatError, printable
from hipcc_py.bundler.base.folders import listing
from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.gpu.rocminfo import plain_text, read_gpus
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.toolchain.gpus import TOPOLOGY, processor_of, properties_in

from .diagnosis import about_setup
from .override import as_seen

HIDING = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_DRIVER = "/dev/kfd"
_LINK_FLAGS_ARE_SET, _NO_ATOMICS = 1, 4 | 8  # the driver's bits for a link; 32-bit and 64-bit atomics have one each
_PATIENCE_SECONDS = 30


class Device(NamedTuple):
    target: TargetId
    uuid: str = ""
    has_atomics: bool = True  # on its link to the host
    number: int = 0  # by which HIP_VISIBLE_DEVICES names it


def devices_of_driver() -> list[Device]:
    """In the driver's order, and without their modes."""
    nodes = {int(name): properties_in(f"{TOPOLOGY}/{name}") for name in listing(TOPOLOGY) if name.isdecimal()}
    hosts = {number for number, node in nodes.items() if node.get("cpu_cores_count")}
    devices = []
    for number, node in sorted(nodes.items()):
        if processor := processor_of(node):
            folder = f"{TOPOLOGY}/{number}/io_links"
            links = (properties_in(f"{folder}/{name}") for name in listing(folder))
            flags = [link.get("flags", 0) for link in links if link.get("node_to") in hosts]
            has_atomics = not any(each & _LINK_FLAGS_ARE_SET and each & _NO_ATOMICS for each in flags)
            devices.append(Device(TargetId(processor), f"GPU-{node.get('unique_id', 0):016x}", has_atomics))
    return devices


def devices_of_rocminfo(rocm_path: str | None) -> list[Device]:
    """It knows the modes, but gives none where it fails, as it does on the very installations that need a doctor."""
    folders = [os.path.join(rocm_path, "bin")] if rocm_path else []
    if rocminfo := shutil.which("rocminfo", path=os.pathsep.join([*os.get_exec_path(), *folders])):
        variables = {name: value for name, value in os.environ.items() if name not in HIDING}
        with suppress(OSError, subprocess.TimeoutExpired):
            run = subprocess.run(
                [rocminfo], env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS
            )
            return list(_agents_in(run.stdout))
    return []


def _agents_in(output: bytes) -> Iterator[Device]:
    for agent in re.split(r"\bAgent \d+", plain_text(output)):
        uuid = re.search(r"Uuid: (\S+)", agent)
        with suppress(FormatError):  # it is no GPU
            yield from (Device(target, uuid[1] if uuid else "") for target in read_gpus(agent.encode()))


def visible(devices: Sequence[Device]) -> list[Device]:
    """ROCr chooses first, and HIP numbers what is left. A variable that is set but empty hides every GPU."""
    by_rocr, by_hip, by_cuda = map(os.environ.get, HIDING)
    chosen = _chosen(devices, by_rocr and by_rocr.replace(" ", ""))
    numbered = [device._replace(number=number) for number, device in enumerate(chosen)]
    return _chosen(numbered, by_cuda if by_hip is None else by_hip)


def _chosen(devices: Sequence[Device], names: str | None) -> list[Device]:
    """The list ends at the first name that is no device's."""
    if names is None:
        return list(devices)
    chosen = []
    for name in names.split(","):
        named = [each for number, each in enumerate(devices) if name == str(number) or _has_uuid(each, name)]
        if len(named) != 1:
            break
        chosen += named
    return chosen


def _has_uuid(device: Device, name: str) -> bool:
    return name.startswith("GPU-") and device.uuid.lower().startswith(name.lower())


def examine_driver(devices: Sequence[Device]) -> Iterator[Finding]:
    if os.path.exists(_DRIVER) and not os.access(_DRIVER, os.R_OK | os.W_OK):
        yield about_setup("error", f"you may not open {_DRIVER}", "Join its group (render or video), and log in again.")
    elif not devices:
        cure = f"Load amdgpu, or pass {_DRIVER} to the container; or give --rocminfo or --gpu."
        yield about_setup("warning", "no AMD GPU was found, so nothing was checked against one", cure)
    elif not visible(devices):
        settings = " and ".join(f"{name}={printable(os.environ[name])}" for name in HIDING if name in os.environ)
        yield about_setup("error", f"every GPU is hidden by {settings}", "Unset it, or name a GPU; the first is 0.")


def with_offer_to_hide(findings: Sequence[Finding], devices: Sequence[Device]) -> list[Finding]:
    """One GPU without code, often the integrated one, can keep the runtime from loading the code of the others."""
    unserved = [each for each in findings if each.kind == "no-code-for-gpu" and each.severity == "error"]
    causes = " ".join(each.cause for each in unserved)
    served = [str(each.number) for each in devices if f"no code for {as_seen([each.target])[0]};" not in causes]
    if len(served) in (0, len(devices)):
        return list(findings)
    offer = f" Or hide that GPU with HIP_VISIBLE_DEVICES={','.join(served)}."
    return [each._replace(cure=each.cure + offer) if each in unserved else each for each in findings]
