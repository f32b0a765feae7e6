"""Computes the parts of cache keys."""

import os
from _blake2 import blake2b  # hashlib would load OpenSSL, which costs every compile 5 ms
from contextlib import suppress
from functools import cache

Stamp = tuple[int, int, int, int]

_COMPILER_LIBRARIES = ("libLLVM", "libclang-cpp", "liblld")


def digest(data: bytes | memoryview) -> str:
    return blake2b(data, digest_size=20).hexdigest()


def key_of(*parts: object) -> str:
    """A key for plain values: strings, numbers, and lists or tuples of them."""
    return digest(ascii(parts).encode())


def stamp(path: str) -> Stamp | None:
    """What changes whenever a file does. Its date can be put back, but its change time cannot."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


@cache
def tool_identity(program: str) -> str:
    """A key that changes with an LLVM tool, or with the shared libraries that hold most of it."""
    real = os.path.realpath(program)
    files = [real]
    for name in ("lib", "lib64"):
        with suppress(OSError):
            folder = os.path.join(os.path.dirname(os.path.dirname(real)), name)
            libraries = (each for each in os.listdir(folder) if each.startswith(_COMPILER_LIBRARIES) and ".so" in each)
            files += [os.path.join(folder, each) for each in sorted(libraries)]
    return key_of([(path, stamp(path)) for path in files])
