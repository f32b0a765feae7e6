"""Clang's new offload driver links through `clang-linker-wrapper`, whose work we do ourselves.

Its line is its own options, then `--linker-path=`, then the host linker's line, then a few more of its own.
"""

from hipcc_py.linker.jobs import Job

_LINKER = "--linker-path="
_TRAILING_OPTIONS = ("--", "-verbose", "-compress", "--compress")
_TRAILING_PREFIXES = ("-compression-level=", "--compression-level=", "--wrapper-jobs=")


def is_wrapped(job: Job) -> bool:
    return "clang-linker-wrapper" in job.program and bool(job.values_after(_LINKER))


def unwrapped(job: Job) -> Job:
    """The host link alone."""
    start = next(place for place, word in enumerate(job.argv) if word.startswith(_LINKER))
    words = (word for word in job.argv[start + 1 :] if not word.startswith(_TRAILING_PREFIXES))
    argv = [job.argv[start].removeprefix(_LINKER), *(word for word in words if word not in _TRAILING_OPTIONS)]
    return job._replace(argv=argv)
