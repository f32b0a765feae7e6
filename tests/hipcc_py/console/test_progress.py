import os
import re
import subprocess
import sys

import pytest

from hipcc_py.console.progress import Meter

# It works until its standard input ends.
WORK = """
import sys
from hipcc_py.console import progress
progress.PATIENCE_SECONDS = progress.SECONDS_BETWEEN_LINES = 0.01
with progress.progress("Reading [red]", {total}, in_logs=True) as meter:
    list(meter.counting("abc"))
    sys.stdin.read()
"""


@pytest.mark.parametrize(
    ("open_stream", "total", "expected"),
    [
        (os.openpty, 4, r"Reading \[red\] .* 75%"),
        (os.openpty, None, r"Reading \[red\] .* 3 done"),
        (os.pipe, 4, r"hipcc-py: reading \[red\]: 75%\n"),
    ],
)
def test_long_work_shows_how_far_it_is(open_stream, total, expected):
    screen, stderr = open_stream()
    command = [sys.executable, "-c", WORK.format(total=total)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=stderr, env={"TERM": "xterm"}) as process:
        os.close(stderr)
        shown = ""
        while not re.search(expected, shown):
            more = os.read(screen, 4096)
            assert more and len(shown) < 20_000, shown
            shown += more.decode(errors="replace")
    os.close(screen)
    assert process.returncode == 0


def test_meter_moves_back_only_in_a_new_stage():
    meter = Meter("Reading", None)
    shown = []
    for step in (("Reading", 5, 10), ("Reading", 1, 10), ("Reading", 3, 4), ("Writing", 1, 10)):
        meter.move_to(*step)
        shown.append(str(meter))
    assert shown == ["50%", "50%", "75%", "10%"]
