"""Links that are split however small the program is, as a large program's would be."""

import re
import shlex
import sys

_AT_ANY_SIZE = """
import sys
from hipcc_py.linker.codegen import generate, partitions as plan
from hipcc_py.main import main
generate.SMALLEST_WORTH_SPLITTING, plan.SMALLEST_WORTH_A_JOB, plan.LARGEST_WANTED = 0, 0, 1
sys.exit(main())
"""


def link_split(box, arguments, env=None, front=()):
    return box.run([*front, sys.executable, "-c", _AT_ANY_SIZE, "--hipcc-time", *shlex.split(arguments)], env).stderr


def reuse(report, things):
    """How many of `things` reused cached work, and how many there were, from the report of --hipcc-time."""
    match = re.search(rf"{things}: (\d+) of (\d+) reused", report)
    return (int(match[1]), int(match[2])) if match else (0, 0)
