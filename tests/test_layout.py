"""The shape of the source: imports run one way, and a compile starts with few."""

import ast
from collections import Counter
from importlib.util import resolve_name

import networkx

from tests.support.toolchains import REPOSITORY

PACKAGES = {"bundler": "hipcc_py.bundler", "linker": "hipcc_py.linker", "hipcc_py": "hipcc_py"}  # the lowest first
SOURCES = {
    ".".join([package, *path.relative_to(REPOSITORY / folder).with_suffix("").parts]): ast.parse(path.read_text())
    for folder, package in PACKAGES.items()
    for path in (REPOSITORY / folder).rglob("*.py")
}


def folder_of(module):
    return module.rpartition(".")[0]


def imported_names(tree, package):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imports():
    """Each pair of a module and one that it imports: at its top, in a function, or only for types."""
    for module, tree in SOURCES.items():
        for name in imported_names(tree, folder_of(module)):
            assert not name.startswith(("tests", "benchmarks", "bundler", "linker")), module
            candidates = (name, f"{name}.__init__", folder_of(name), f"{folder_of(name)}.__init__")
            yield from [(module, each) for each in candidates if each in SOURCES][:1]


def cycles(pairs):
    graph = networkx.DiGraph(list(pairs))
    assert graph.number_of_edges() > 50
    return [sorted(group) for group in networkx.strongly_connected_components(graph) if len(group) > 1]


def test_packages_import_only_those_below():
    def level(module):
        return next(number for number, package in enumerate(PACKAGES.values()) if module.startswith(f"{package}."))

    assert [(user, used) for user, used in imports() if level(used) > level(user)] == []


def test_modules_form_no_cycle():
    assert cycles(imports()) == []


def test_folders_form_no_cycle():
    assert cycles((folder_of(user), folder_of(used)) for user, used in imports()) == []


def test_no_two_classes_share_a_name():
    classes = (node for tree in SOURCES.values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    uses = Counter(each.name.lstrip("_") for each in classes)
    assert len(uses) > 100 and [name for name, count in uses.items() if count > 1] == []


def test_compile_starts_without_the_slow_imports(box):
    box.write("k.hip", "")
    log = box.hipcc("--offload-arch=gfx90a -c k.hip -###", {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "hipcc_py" in loaded
    assert not loaded & {"argparse", "dataclasses", "hashlib", "json", "msgpack", "shutil", "subprocess", "tempfile"}
