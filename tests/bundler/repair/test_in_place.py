"""`repair --in-place` changes the files that it must, and loses nothing else."""

import errno
import os
import shlex
import struct
import subprocess
import zipfile

import pytest

from hipcc_py.bundler import Error
from hipcc_py.bundler.repair import repair_package
from tests.support.messages import assert_mentions
from tests.support.reports import run, two_units
from tests.support.sandbox import HIPCC_PY

ACL_ROWS = [(1, 7, -1), (2, 7, 1234), (4, 0, -1), (16, 7, -1), (32, 5, -1)]
ACL = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *row) for row in ACL_ROWS)
CAPABILITY = struct.pack("<5I", 0x02000000, 1 << 14, 0, 0, 0)
POWERLESS = "setpriv --bounding-set=-all --inh-caps=-all"  # root, but held to the rules for any user
IS_ROOT = os.geteuid() == 0
as_root = pytest.mark.skipif(not IS_ROOT, reason="only root can give files away")
with_mounts = pytest.mark.skipif(
    subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0, reason="cannot mount"
)


@pytest.fixture(autouse=True)
def tree(box, prebuilt):
    prebuilt(two_units)
    box.write("tree/notes.txt", "notes")
    (box / "tree/lib").mkdir()
    box.run("cp prog gfx1030.co gfx90a.co tree/lib")
    box.run("cp prog tree")


def state(folder):
    paths = [folder, *folder.rglob("*")]
    return {str(each.relative_to(folder)): (each.lstat().st_ino, each.lstat().st_mode) for each in paths}


def attributes(path):
    status = path.stat()
    return status.st_uid, status.st_gid, status.st_mode, {name: os.getxattr(path, name) for name in os.listxattr(path)}


def test_only_the_files_that_change_are_touched(box):
    os.mkfifo(box / "tree/pipe")
    os.link(box / "tree/prog", box / "outside")
    (box / "tree/away").symlink_to("../prog")
    (box / "tree/lib").chmod(0o555)
    before, old = state(box / "tree"), (box / "prog").read_bytes()
    with open(box / "tree/notes.txt", "a") as log:
        box.run(f"{POWERLESS if IS_ROOT else ''} {HIPCC_PY} repair tree --in-place --keep gfx90a")
        log.write("more")
    after = state(box / "tree")
    assert before.keys() - after.keys() == {"lib/gfx1030.co"}
    assert {name for name in after if after[name] != before[name]} == {"prog", "lib/prog"}
    assert (box / "tree/notes.txt").read_text() == "notes\nmore"
    assert (box / "outside").read_bytes() == (box / "prog").read_bytes() == old
    assert list(box.kernels("tree/lib/prog")) == ["gfx90a"]


@pytest.mark.parametrize("failure", [OSError(errno.EPERM, "refused"), KeyboardInterrupt()], ids=["error", "signal"])
def test_failure_half_way_puts_everything_back(box, monkeypatch, failure):
    before, replace, failures = state(box / "tree"), os.replace, [failure]

    def fail_on_the_last(source, destination):
        if destination.endswith("tree/prog") and failures:
            assert not (box / "tree/lib/gfx1030.co").exists()
            raise failures.pop()
        replace(source, destination)

    monkeypatch.setattr(os, "replace", fail_on_the_last)
    with pytest.raises((Error, KeyboardInterrupt)):
        repair_package(box / "tree", box / "tree", keep="gfx90a")
    assert not failures and state(box / "tree") == before


@with_mounts
def test_mounts_are_left_alone_and_the_folder_may_be_one(box):
    (box / "tree/a volume").mkdir()
    (box / "volume").mkdir()
    box.run("cp prog gfx1030.co volume")
    before = state(box / "volume")
    script = f"""mount --bind tree tree; mount --bind volume 'tree/a volume'; mount --bind prog tree/prog
        {shlex.quote(HIPCC_PY)} repair tree --in-place --keep gfx90a"""
    assert_mentions(box.run(["unshare", "--mount", "sh", "-ec", script]).stderr, "a volume is a mount", "prog is a")
    assert state(box / "volume") == before
    assert len(box.kernels("prog")) == 2 and list(box.kernels("tree/lib/prog")) == ["gfx90a"]


@pytest.mark.parametrize(("name", "given"), [("prog", "prog"), ("tree/prog", "tree"), ("p.whl", "p.whl")])
def test_rewritten_file_keeps_its_attributes(box, name, given):
    with zipfile.ZipFile(box / "p.whl", "w") as wheel:
        wheel.write(box / "prog", "p/prog")
    path = box / name
    if IS_ROOT:
        os.chown(path, 1234, 4321)
        os.setxattr(path, "security.capability", CAPABILITY)
    path.chmod(0o4755)
    os.setxattr(path, "user.origin", b"ci")
    os.setxattr(path, "system.posix_acl_access", ACL)
    before, size = attributes(path), path.stat().st_size
    run(box, f"repair {given} --in-place --keep gfx90a")
    assert attributes(path) == before and path.stat().st_size < size


def test_rewritten_file_inherits_no_acl(box):
    before = attributes(box / "tree/prog")
    for folder in ("tree", "tree/lib"):
        os.setxattr(box / folder, "system.posix_acl_default", ACL)
    run(box, "repair tree --in-place --keep gfx90a")
    assert attributes(box / "tree/prog") == before


@as_root
@pytest.mark.parametrize("given", ["tree", "tree/prog"])
def test_what_cannot_be_kept_is_refused_but_can_be_copied(box, given):
    os.chown(box / "tree/prog", 1234, 4321)
    (box / "tree/prog").chmod(0o4755)
    os.setxattr(box / "tree/prog", "security.capability", CAPABILITY)
    before = state(box / "tree")
    result = box.run(f"{POWERLESS} {HIPCC_PY} repair {given} --in-place --keep gfx90a", check=False)
    assert result.returncode == 2 and state(box / "tree") == before
    assert_mentions(result.stderr, "tree/prog", "1234:4321", "security.capability", "-o")
    box.run(f"{POWERLESS} {HIPCC_PY} repair {given} -o copy --keep gfx90a")
    assert (box / ("copy/prog" if given == "tree" else "copy")).stat().st_mode & 0o7777 == 0o755


def test_read_only_folder_can_be_copied(box):
    (box / "tree").chmod(0o555)
    box.run(f"{POWERLESS if IS_ROOT else ''} {HIPCC_PY} repair tree -o copy --keep gfx90a")
    assert attributes(box / "copy") == attributes(box / "tree")
