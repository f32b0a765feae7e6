"""Times `make -j2` of real projects against hipcc 7.2, and checks that the kernels are equal.

`python -m benchmarks` runs this under `scripts/current-rocm`: python -m benchmarks.real_projects ROUNDS NAME...
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import hipcc_py
from benchmarks import cluster
from benchmarks.harness import DEBIAN_HIPCC, Cost, Row, Tree, median, require_same_kernels
from benchmarks.workloads import SOURCES, WORKLOADS, Workload, download, make_command
from tests.support import fat_binary
from tests.support.sandbox import HIPCC_PY


def build(tree: Tree, work: Workload) -> Cost:
    """The cost of the workload's last build. The first starts from an empty cache."""
    tree.start_afresh("*.o")
    cost = tree.run(*make_command(work, tree.folder, work.earlier_targets or work.targets), quiet=True)
    if not (work.edited or work.earlier_targets):
        return cost
    with ExitStack() as changes:
        if work.edited:
            changes.enter_context(edited(SOURCES / work.edited))
        if work.is_on_new_runner:
            changes.enter_context(new_runner(SOURCES / work.pattern.partition("/")[0]))
        return tree.run(*make_command(work, tree.folder, work.targets), quiet=True)


@contextmanager
def edited(path: Path) -> Iterator[None]:
    text = path.read_text()
    try:
        path.write_text(f"{text}\nvoid added_by_an_edit();\n")
        yield
    finally:
        path.write_text(text)


@contextmanager
def new_runner(project: Path) -> Iterator[None]:
    """Covers the software with copies, which have other inodes. As from an image, the toolchain keeps its dates."""
    toolchain, checkouts = [Path("/usr/lib/llvm-22"), Path("/usr/include")], [project, Path(hipcc_py.__file__).parent]
    with tempfile.TemporaryDirectory() as copies, ExitStack() as mounts:
        for number, folder in enumerate([*toolchain, *checkouts]):
            subprocess.run(["cp", "-a" if folder in toolchain else "-r", folder, f"{copies}/{number}"], check=True)
            subprocess.run(["mount", "--bind", f"{copies}/{number}", folder], check=True)
            mounts.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        yield


def measure(name: str, rounds: int, scratch: Path) -> Iterator[Row]:
    work = WORKLOADS[name]

    def tree_for(*compiler: str, **variables: str) -> Tree:
        return Tree(Path(tempfile.mkdtemp(dir=scratch)), compiler, variables)

    ccache = ["ccache"] if work.edited or work.earlier_targets else []
    trees = {"peer": tree_for(*ccache, str(DEBIAN_HIPCC)), name: tree_for(HIPCC_PY)}
    if work.header:
        trees[f"{name}, header named"] = tree_for(HIPCC_PY, HIPCC_PY_PRECOMPILE=work.header)
    turns = [[build(tree, work) for tree in trees.values()] for _ in range(rounds)]
    costs = dict(zip(trees, map(median, zip(*turns, strict=True)), strict=True))
    peer = trees.pop("peer")
    if work.is_linked:  # hipcc's own partitions change instructions, so ours are held to its whole link
        whole = replace(peer, variables={"HIPCC_LINK_FLAGS_APPEND": "-flto-partitions=1"})
        whole.run(*make_command(work, peer.folder, work.targets), quiet=True)
    outputs = ["all.so"] if work.is_linked else [each for each in peer.names("*.o") if has_kernels(peer.folder / each)]
    for setting, tree in trees.items():
        for each in outputs:
            require_same_kernels(peer.folder / each, tree.folder / each)
        yield Row(setting, costs["peer"], costs[setting], tree.cached_megabytes())


def has_kernels(path: Path) -> bool:
    return b".hip_fatbin" in path.read_bytes() and bool(fat_binary.instructions(path))


def main(rounds: str, *names: str) -> None:
    download()
    for name in names:
        measure_it = cluster.measure if name == cluster.NAME else partial(measure, name)
        with tempfile.TemporaryDirectory() as scratch:
            for row in measure_it(int(rounds), Path(scratch)):
                print(row, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
