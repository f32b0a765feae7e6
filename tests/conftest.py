"""Fixtures for black-box tests. `support/sandbox.py` shows how they are used."""

import os
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.matrix import with_each_value_once
from tests.support.prebuilt import copy_prebuilt
from tests.support.sandbox import Sandbox
from tests.support.toolchains import TOOLCHAINS, Toolchain

NOT_QUICK = {"test_back_end.py", "test_cases.py", "test_differential.py", "test_switches.py", "test_tables.py"}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--toolchain", choices=TOOLCHAINS, default="clang15", help="for the tests that name none")
    parser.addoption("--every-combination", action="store_true", help="do not sample the tests that cross parameters")
    parser.addoption("--quick", action="store_true", help="run a sample of each file's tests")


@pytest.hookimpl(trylast=True)  # after -k has chosen
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """A run keeps the tests whose toolchain is on its side of `scripts/current-rocm`."""

    def is_here(item: pytest.Item) -> bool:
        named = getattr(item, "callspec", None) and item.callspec.params.get("toolchain")
        return (named or TOOLCHAINS[config.option.toolchain]).is_here

    # The sample is drawn from all toolchains, so that the two halves of the suite share its tests out.
    sample = items if config.option.every_combination else with_each_value_once(items)
    kept = list(filter(is_here, sample))
    if config.option.quick:
        files = [list(group) for path, group in groupby(kept, key=lambda item: item.path) if path.name not in NOT_QUICK]
        kept = [item for file in files for item in (file if file[0].path.name == "test_layout.py" else file[:1])]
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


@pytest.fixture(scope="session")
def session_folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """One folder for the whole run, shared by xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture
def toolchain(pytestconfig: pytest.Config) -> Toolchain:
    """Debian's ROCm, unless the test is marked `on_toolchains` or `on_every_toolchain`."""
    return TOOLCHAINS[pytestconfig.option.toolchain]


@pytest.fixture
def box(tmp_path: Path, toolchain: Toolchain, session_folder: Path) -> Sandbox:
    return Sandbox(tmp_path, toolchain, session_folder)


@pytest.fixture
def prebuilt(box: Sandbox, session_folder: Path) -> Callable[[Callable[[Sandbox], None]], None]:
    """`prebuilt(build)` puts into `box` what `build(sandbox)` makes. It runs once per toolchain."""
    return lambda build: copy_prebuilt(build, box, session_folder)
