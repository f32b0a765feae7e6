"""Asks AMD's COMGR, the library through which the HIP runtime reads code objects, what it makes of them.

Two versions of COMGR cannot share a process, so `read` runs this file as a child.
"""

import ctypes
import pickle
import subprocess
import sys
from typing import NamedTuple

_DATA_KIND_EXECUTABLE = 8


class Verdict(NamedTuple):
    isa: str | None  # from the ELF header; None if COMGR rejects the code object
    note_target: str | None  # amdhsa.target in the metadata
    kernels: list[str]


def read(library: str, images: list[bytes]) -> list[Verdict]:
    command = [sys.executable, "-I", "-S", __file__, library]
    child = subprocess.run(command, input=pickle.dumps(images), capture_output=True, env={})
    assert child.returncode == 0, f"{library} did not run (see scripts/setup):\n{child.stderr.decode()}"
    return [Verdict(*fields) for fields in pickle.loads(child.stdout)]


class _Comgr:
    def __init__(self, library: str) -> None:
        self.library = ctypes.CDLL(library)

    def call(self, function: str, *arguments: object) -> bool:
        return getattr(self.library, "amd_comgr_" + function)(*arguments) == 0

    def fetch(self, function: str, *arguments: object) -> ctypes.c_uint64 | None:
        result = ctypes.c_uint64()
        return result if self.call(function, *arguments, ctypes.byref(result)) else None

    def string(self, function: str, handle: object) -> str | None:
        size = ctypes.c_size_t()
        if not self.call(function, handle, ctypes.byref(size), None):
            return None
        text = ctypes.create_string_buffer(size.value)
        return text.value.decode() if self.call(function, handle, ctypes.byref(size), text) else None

    def string_at(self, node: object, key: bytes) -> str | None:
        value = node and self.fetch("metadata_lookup", node, key)
        return self.string("get_metadata_string", value) if value else None

    def judge(self, image: bytes) -> Verdict:
        data = self.fetch("create_data", _DATA_KIND_EXECUTABLE)
        self.call("set_data", data, ctypes.c_size_t(len(image)), image)
        root = self.fetch("get_data_metadata", data)
        listed = root and self.fetch("metadata_lookup", root, b"amdhsa.kernels")
        count = listed and self.fetch("get_metadata_list_size", listed)
        kernels = [
            self.string_at(self.fetch("index_list_metadata", listed, ctypes.c_size_t(index)), b".name") or "?"
            for index in range(count.value if count else 0)
        ]
        return Verdict(self.string("get_data_isa_name", data), self.string_at(root, b"amdhsa.target"), kernels)


if __name__ == "__main__":
    comgr = _Comgr(sys.argv[1])
    pickle.dump([tuple(comgr.judge(image)) for image in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
