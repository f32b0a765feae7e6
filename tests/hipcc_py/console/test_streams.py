"""Standard streams that are closed, full or shared, and a working folder that is gone."""

import os
import signal

import pytest

from tests.support.sandbox import GFX90A, HIPCC_PY, TINY

REPORTS = ["check k.o", "inspect --json k.o", "diff k.o k.o", "cache", "bundle -list -type=o -input=bundle"]


def build_object(box):
    box.compile(f"{GFX90A} --offload-arch=gfx906", k="KERNEL(k) {}")
    box.hipcc(f"{TINY} {GFX90A} --genco k.hip -o bundle")


@pytest.fixture(autouse=True)
def inputs(prebuilt):
    prebuilt(build_object)


def redirected(box, arguments, redirection):
    result = box.run(["sh", "-c", f'"$0" {arguments} {redirection}', HIPCC_PY], check=False)
    return result.returncode, result.stderr


@pytest.mark.parametrize("arguments", [*REPORTS, "extract k.o", "repair k.o -o new.o"])
def test_closed_output_changes_no_status(box, arguments):
    assert redirected(box, arguments, ">&-") == (0, "")


@pytest.mark.parametrize(("source", "closing"), [("w.c", "2>&-"), ("-x c -", "<&-"), ("w.c", "<&- >&- 2>&-")])
def test_compile_with_closed_streams(box, source, closing):
    box.write("w.c", "#warning careful")
    assert redirected(box, f"-c {source} -o w.o", closing) == (0, "")
    assert (box / "w.o").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize("arguments", REPORTS)
def test_full_output_is_an_error(box, arguments):
    message = "hipcc-py: error: cannot write to standard output: No space left on device; send it elsewhere\n"
    assert redirected(box, arguments, ">/dev/full") == (2, message)


@pytest.mark.parametrize("arguments", ["extract k.o -o new", "repair k.o --keep gfx90a -o new"])
def test_lost_report_does_not_deny_finished_work(box, arguments):
    status, said = redirected(box, arguments, ">/dev/full")
    assert (status, (box / "new").exists()) == (0, True)
    assert said.startswith("hipcc-py: warning: the work is done")


@pytest.mark.parametrize("arguments", [f"{TINY} {GFX90A} -E k.hip", "inspect --kernels k.o"], ids=["driver", "inspect"])
def test_closed_pipe_ends_the_command_quietly(box, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    result = box.hipcc(arguments, check=False, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, "")
    assert not list(box.temporary_folder.iterdir())


def test_output_to_a_descriptor_is_appended(box):
    box.write("log", "earlier")
    box.write("m.c", "int later;")
    assert redirected(box, "-E -P m.c -o /dev/stdout", ">>log") == (0, "")
    assert (box / "log").read_text().split() == ["earlier", "int", "later;"]


def test_working_folder_that_is_gone(box):
    result = box.run(["sh", "-c", 'mkdir gone; cd gone; rmdir ../gone; "$0" prefix here', HIPCC_PY], check=False)
    assert (result.returncode, "the working folder no longer exists" in result.stderr) == (2, True)
