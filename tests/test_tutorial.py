"""The tutorial's commands print what it shows."""

import re
import shutil
from pathlib import Path

from tests.support.sandbox import HIPCC_PY
from tests.support.toolchains import REPOSITORY, ROCM_7, on_toolchains


@on_toolchains(ROCM_7)
def test_commands_print_what_the_tutorial_shows(box):
    shutil.copytree(REPOSITORY / "testdata/example", box.folder, dirs_exist_ok=True)
    box.variables |= {"PATH": f"{Path(HIPCC_PY).parent}:/usr/bin", "HIPCC_PY_CACHE": str(box.folder.parent / "cache")}
    blocks = re.findall(r"(?s)```console\n(.*?)```", (REPOSITORY / "docs/tutorial.md").read_text())
    steps = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks))
    assert len(steps) > 10
    for command, shown in steps:
        result = box.run(command, check=False)
        pattern = ".*".join(re.escape(part.strip()) for part in " ".join(shown.split()).split("..."))
        assert re.fullmatch(pattern, " ".join(result.stdout.split())), (command, result.stdout, result.stderr)
        assert result.returncode == ("FAILED" in shown), (command, result.stderr)
