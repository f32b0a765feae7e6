"""Holds the HIP runtime in a child process. It is run as a script, and imports the standard library only.

    child.py GPU IMAGE_DESCRIPTOR LIBRARY...        the last library is the runtime

It answers once when the runtime has started, and then once for each request. Both are lines of JSON. A request names
what to look up in the image, a file that the parent fills anew each time. An answer lists what failed. The runtime's
own messages go to standard error.
"""

import ctypes
import json
import mmap
import os
import re
import resource
import signal
import struct
import sys
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

Failure = tuple[str, str, str]  # the step, the name asked for, and the runtime's error
_PR_SET_PDEATHSIG = 1
_STEP = 1 << 20


class Hip:
    def __init__(self, libraries: list[str], image: int) -> None:
        self._hip = [ctypes.CDLL(path) for path in libraries][-1]
        self._hip.hipGetErrorName.restype = c_char_p
        self._image = image
        self._wrappers: list[bytes] = []  # the runtime keeps their addresses

    def _call(self, step: str, name: str, function: str, *arguments: object) -> list[Failure]:
        if status := self._hip[function](*arguments):
            return [(step, name, f"{self._hip.hipGetErrorName(status).decode()} ({status})")]
        return []

    def start(self, gpu: str) -> list[Failure]:
        """The runtime must see the GPU that is pretended. It leaves out a mode that it thinks the processor lacks."""
        properties = ctypes.create_string_buffer(8192)  # the layout differs between releases, so it is searched
        failures = self._call("start", "", "hipGetDeviceCount", byref(c_int()))
        failures = failures or self._call("start", "", "hipGetDeviceProperties", properties, 0)
        if failures:
            return failures
        seen = b"".join(re.findall(rb"gfx[\w:+-]+", properties.raw)[:1]).decode()
        if set(seen.split(":")) <= set(gpu.split(":")):
            return []
        return [("start", "", f"it takes the GPU for {seen or 'another'}")]

    def answer(self, request: dict[str, Any]) -> list[Failure]:
        # A copy, as ROCm 6 opens the file behind a mapping by name. It also reads a whole page of any bundle.
        size = os.fstat(self._image).st_size
        with mmap.mmap(-1, size + mmap.PAGESIZE, mmap.MAP_PRIVATE) as image:
            for offset in range(0, size, _STEP):
                image.write(os.pread(self._image, _STEP, offset))
            address = ctypes.addressof(ctypes.c_char.from_buffer(image))
            if request["wrapper_magic"]:
                return self._register(request["wrapper_magic"], address)
            return self._load(address, request["kernels"], request["variables"])

    def _register(self, magic: str, address: int) -> list[Failure]:
        """As a program's constructor does, with a wrapper of this kind."""
        register = self._hip["__hipRegisterFatBinary"]
        register.restype = c_void_p
        self._wrappers.append(wrapper := struct.pack("<4sIQQ", magic.encode(), 1, address, 0))
        return [] if register(wrapper) else [("register", "", "it returns no handle")]

    def _load(self, address: int, kernels: list[str], variables: list[str]) -> list[Failure]:
        module = c_void_p()
        if failures := self._call("load", "", "hipModuleLoadData", byref(module), c_void_p(address)):
            return failures
        failures = list(self._look_up(module, kernels, variables))
        self._hip.hipModuleUnload(module)
        return failures

    def _look_up(self, module: c_void_p, kernels: list[str], variables: list[str]) -> Iterator[Failure]:
        """The runtime resolves a name only when it is asked for."""
        found, size = byref(c_void_p()), byref(c_size_t())
        for name in kernels:
            yield from self._call("kernel", name, "hipModuleGetFunction", found, module, _encoded(name))
        for name in variables:
            yield from self._call("variable", name, "hipModuleGetGlobal", found, size, module, _encoded(name))


def _encoded(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def _serve(gpu: str, image: int, libraries: list[str]) -> None:
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # a runtime that hangs must not outlive the parent
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the runtime prints to both
    try:
        hip = Hip(libraries, image)
        failures = hip.start(gpu)
    except (OSError, AttributeError) as error:
        failures = [("open", "", str(error))]
    print(json.dumps(failures), file=answers, flush=True)
    for line in sys.stdin:
        failures = hip.answer(json.loads(line))
        libc.fflush(None)
        libc.malloc_trim(0)
        print(json.dumps(failures), file=answers, flush=True)
    os._exit(0)  # the runtime's destructors only complain of leaks


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
