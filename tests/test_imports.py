"""Imports run one way: hipcc_py -> linker -> bundler."""

import ast
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

import pytest

from tests.support.toolchains import REPOSITORY

# For each folder: the name it is imported by, and the parts of the project that it may import.
LAYERS = {
    "bundler": ("hipcc_py.bundler", ["hipcc_py.bundler"]),
    "linker": ("hipcc_py.linker", ["hipcc_py.linker", "hipcc_py.bundler"]),
    "hipcc_py": ("hipcc_py", ["hipcc_py"]),
}
PROJECT_FOLDERS = [*LAYERS, "tests", "benchmarks"]


def imported_names(path: Path, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def is_within(name: str, packages: list[str]) -> bool:
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_run_one_way(folder):
    package, allowed = LAYERS[folder]
    root = REPOSITORY / folder
    modules = list(root.rglob("*.py"))
    offenders = [
        f"{path.relative_to(REPOSITORY)} imports {name}"
        for path in modules
        for name in imported_names(path, ".".join([package, *path.parent.relative_to(root).parts]))
        if is_within(name, PROJECT_FOLDERS) and not is_within(name, allowed)
    ]
    assert modules
    assert offenders == []
