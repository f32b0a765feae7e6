"""Fixtures for black-box tests. `support/sandbox.py` shows how they are used."""

import os
from collections.abc import Callable
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.prebuilt import copy_prebuilt  # noqa: E402
from tests.support.sandbox import Sandbox  # noqa: E402
from tests.support.toolchains import CLANG_15, Toolchain  # noqa: E402


@pytest.fixture(scope="session")
def session_folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """One folder for the whole run, shared by xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture
def toolchain() -> Toolchain:
    """Debian's ROCm, unless the test is marked `on_toolchains` or `on_every_toolchain`."""
    return CLANG_15


@pytest.fixture
def box(tmp_path: Path, toolchain: Toolchain, session_folder: Path) -> Sandbox:
    return Sandbox(tmp_path, toolchain, session_folder)


@pytest.fixture
def prebuilt(box: Sandbox, session_folder: Path) -> Callable[[Callable[[Sandbox], None]], None]:
    """`prebuilt(build)` puts into `box` what `build(sandbox)` makes. It runs once per toolchain."""
    return lambda build: copy_prebuilt(build, box, session_folder)
