"""`doctor` with HSA_OVERRIDE_GFX_VERSION, on a Python environment, and on a pasted log."""

import re

import pytest

from hipcc_py.doctor.logs import EXPLANATIONS
from tests.support.messages import assert_mentions
from tests.support.reports import run, two_units
from tests.support.toolchains import CLANG_19, REPOSITORY, on_toolchains

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


@on_toolchains(CLANG_19)
@pytest.mark.parametrize(
    ("gpu", "version", "status"), [("gfx1031", "10.3.0", 0), ("gfx1030", "10.3.1", 1), ("gfx1100", "10.3.0", 1)]
)
def test_override(box, prebuilt, gpu, version, status):
    prebuilt(two_units)
    box.share_temporary_folder()
    shown = run(box, f"doctor prog --gpu {gpu}", status, env={OVERRIDE: version}).stdout
    assert (OVERRIDE in shown.partition("\nerror")[2]) == bool(status)


def test_wheels_are_named_and_not_imported(box, prebuilt):
    prebuilt(two_units)
    box.share_temporary_folder()
    site = "env/lib/python3.12/site-packages"
    box.write(f"{site}/alpha/__init__.py", "open('imported', 'w')")
    box.write(f"{site}/alpha-1.dist-info/RECORD", "alpha/__init__.py,,\nalpha/_C.so,,\nalpha/gone.so,,")
    box.hipcc(f"-shared second.o -o {site}/alpha/_C.so")
    run(box, "doctor --python env --gpu gfx90a")
    assert_mentions(run(box, "doctor --python env --gpu gfx1100", 1).stdout, "error: alpha 1", "no code for gfx1100")
    box.write("f.c", "int f;")
    box.run(f"cc -shared f.c -Wl,-soname,libamdhip64.so.4 -o {site}/libamdhip64.so.4")
    box.run(f"cc -shared f.c -Wl,--no-as-needed {site}/libamdhip64.so.4 -o {site}/beta.so")
    box.write(f"{site}/alpha-1.dist-info/RECORD", "alpha/_C.so,,\nbeta.so,,")  # one for each ROCm
    run(box, "doctor --python env --gpu gfx90a")
    box.write(f"{site}/alpha-1.dist-info/RECORD", "alpha/_C.so,,")
    box.write(f"{site}/beta-2.dist-info/RECORD", "beta.so,,\nlibamdhip64.so.4,,")
    assert_mentions(run(box, "doctor --python env --gpu gfx90a", 1).stdout, "clash", "alpha 1 loads", "beta 2 loads")
    assert "imported" not in box.files()
    assert "no Python environment" in box.hipcc_error("doctor --python absent")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_log_as_it_is_pasted(box, encoding):
    log = "> \x1b[31m:1:hip_global.cpp:56: Cannot find Sym\r\n> bol with name: _Z1k\r\n> invalid device function\r\n"
    (box / "log").write_text(log, encoding)
    shown = run(box, "doctor --log log", 1).stdout
    assert "--relink" in shown and "1 problem" in shown
    assert "no message" in run(box, "doctor --log -", input="step 200 of 200").stdout


def test_each_documented_message_is_explained():
    table = (REPOSITORY / "docs/troubleshooting.md").read_text().partition("| The runtime says")[2].partition("###")[0]
    rows = re.findall(r"(?m)^\| `(.*?)\|", table)
    assert len(rows) > 15
    assert [row for row in rows if not any(each in row for one in EXPLANATIONS for each in one.messages)] == []
