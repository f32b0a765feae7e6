"""What release 1 offered and wrote still works. That release is taken from the project's own history."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from tests.support.sandbox import HIPCC_PY, RDC, TINY
from tests.support.toolchains import CLANG_15, CLANG_19, REPOSITORY, on_toolchains

RELEASE_1 = "e2e8c67"
SOURCES = {
    "main": "__device__ int twice(int); void go(); KERNEL(k) { *out = twice(1); } int main() { LAUNCH(k); go(); }",
    "kern": "KERNEL(second) {} void go() { LAUNCH(second); }",
    "dev": "__device__ int twice(int x) { return 2 * x; }",
}
# Prints each public name with its parameters, each subcommand's options, and the driver's.
SURFACE = """
import importlib, inspect, json
from hipcc_py import bundler, main
from hipcc_py.bundler import repair
found = {}
for module in bundler, repair:
    for name in module.__all__:
        value = getattr(module, name)
        found[f"{name} members"] = sorted(each for each in dir(value) if not each.startswith("_"))
        if inspect.isfunction(value) or hasattr(value, "_fields"):
            found[name] = [f"{p.name} {p.kind} {p.default}" for p in inspect.signature(value).parameters.values()]
for name in main.SUBCOMMANDS:
    parser = importlib.import_module(f"hipcc_py.commands.{name}").parser()
    found[f"{name} options"] = sorted(option for action in parser._actions for option in action.option_strings)
print(json.dumps(found))
"""


@pytest.fixture
def old(tmp_path):
    """The command of release 1."""
    (folder := tmp_path / "release-1").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE_1, "hipcc_py", "bundler", "linker"], cwd=REPOSITORY)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    (command := folder / "hipcc-py").write_text(f"#!{sys.executable}\nfrom hipcc_py.main import main\nexit(main())\n")
    command.chmod(0o755)
    return command


def test_every_name_parameter_and_option_is_still_there(box, old):
    before, after = (
        json.loads(box.run([sys.executable, "-c", SURFACE], env).stdout)
        for env in ({"PYTHONPATH": str(old.parent)}, {})
    )
    assert len(before) > 50
    pages = [f"{RELEASE_1}:docs/{name}.md" for name in ("library", "repair")]
    manual = subprocess.check_output(["git", "show", *pages], cwd=REPOSITORY, text=True)
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"(?s)```.*?```|`[^`]*`", manual))))
    for name, parts in before.items():
        if name.endswith(" members"):
            assert set(parts) & documented <= set(after[name]), name
        elif name.endswith(" options"):
            assert set(parts) - {"--clear"} <= set(after[name]), name  # the changelog has its upgrade step
        else:
            assert [part for part in after[name] if part in parts] == parts, name
            assert all("_empty" not in part for part in after[name] if part not in parts), name


def holds(new, old):
    """Whether a JSON document has all that an older one has."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


@on_toolchains(CLANG_15, CLANG_19)
def test_objects_archives_and_programs_are_linked_and_reported_as_before(box, old):
    for name, text in SOURCES.items():
        box.write(f"{name}.hip", text)
    box.run(f"{old} {TINY} {RDC} -c main.hip kern.hip dev.hip")
    box.run("ar rcs libk.a kern.o dev.o")
    box.run(f"{old} --device-link main.o libk.a -o linked.o")
    for inputs in ("main.o libk.a", "main.o libk.a linked.o"):
        box.hipcc(f"{inputs} -o prog")
        assert box.launch("prog").kernels == ["k", "second"]
    for line in ("inspect --kernels prog libk.a", "check prog --gpu gfx90a,gfx908", "diff prog main.o", "check absent"):
        before, after = (box.run([each, *shlex.split(line), "--json"], check=False) for each in (str(old), HIPCC_PY))
        assert after.returncode == before.returncode
        assert holds(json.loads(after.stdout), json.loads(before.stdout)), line


def test_prefix_works_after_an_upgrade_and_can_be_laid_out_again(box, old):
    box.run(f"{old} prefix rocm")
    old.unlink()
    old.symlink_to(HIPCC_PY)
    box.write("k.hip", "KERNEL(k) {} int main() { LAUNCH(k); }")
    box.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.21)\nproject(p CXX)\nfind_package(hip 5 REQUIRED)")
    for build in ("before", "after"):
        box.run(f"rocm/bin/hipcc {TINY} {RDC} k.hip -o prog")
        assert box.launch("prog").kernels == ["k"]
        box.run(f"cmake -B {build} --toolchain {box / 'rocm/share/hipcc-py/toolchain.cmake'}")
        box.hipcc("prefix rocm")


def test_cache_of_release_1_is_cleared(box, old):
    variables = {"HIPCC_PY_CACHE": str(box / "cache")}
    for name, text in SOURCES.items():
        box.write(f"{name}.hip", text)
    box.run(f"{old} {TINY} {RDC} main.hip kern.hip dev.hip -o prog", variables)
    assert list(box.folder.glob("cache/v1/*/*"))
    box.hipcc("cache clear", variables)
    assert not list(box.folder.glob("cache/v1/*/*"))
