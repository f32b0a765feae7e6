"""The benchmarks. Each gets a tree for Debian's hipcc and one for hipcc-py, and yields rows of results."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import projects
from benchmarks.harness import Cost, Row, Tree, median, race, require_same_kernels
from tests.support.toolchains import CLANG_19, CLANG_22

KERNELS = str(Path(__file__).with_name("kernels.hip"))
FOUR_TARGETS = [f"--offload-arch={target}" for target in ("gfx906", "gfx908", "gfx90a", "gfx1030")]
RDC = ("-fgpu-rdc", "--offload-arch=gfx90a")
LINK = (*RDC, "-Wl,-z,noexecstack")  # or the linker warns of hipcc's executable stack
CACHE_OFF = {"HIPCC_PY_CACHE": "off"}


def one_file(peer: Tree, ours: Tree, rounds: int) -> Iterator[Row]:
    def build(tree: Tree) -> Cost:
        tree.start_afresh()
        return tree.compile(*FOUR_TARGETS, "-c", KERNELS)

    uncached = replace(ours, variables=CACHE_OFF)
    yield race("one file, four targets, cache off", peer, uncached, build, rounds, "kernels.o")
    yield race("the same; cache off against an empty cache", uncached, ours, build, rounds)
    yield race("-###", peer, ours, lambda tree: tree.compile("-###", *RDC, "-c", KERNELS, quiet=True), 10 * rounds)


def _make(work: str, write: Callable[[Path], None]) -> Callable[[Tree, Tree, int], Iterator[Row]]:
    def build(tree: Tree) -> Cost:
        write(tree.folder)
        tree.start_afresh("*.o", "prog")
        return tree.run("make", "-s", "-j2")

    return lambda peer, ours, rounds: iter([race(work, peer, ours, build, rounds, "prog")])


def few_files(peer: Tree, ours: Tree, rounds: int) -> Iterator[Row]:
    """Here a precompiled header may be made and never repaid."""
    for count in range(1, 7):
        write = partial(projects.ordinary_files, count=count)
        yield from _make(f"make -j2, {count} of the ordinary files", write)(peer, ours, rounds)


def rdc_link(peer: Tree, ours: Tree, rounds: int) -> Iterator[Row]:
    """hipcc links alike after any edit, so one series of its links serves for all three rows."""
    projects.rocprim_units(ours.folder)
    ours.compile("-std=c++17", *RDC, "-c", *ours.names("*.hip"))
    link = (*LINK, *ours.names("*.o"), "-o", "prog")
    costs: dict[str, list[Cost]] = {}
    for number in range(1, rounds + 1):
        ours.start_afresh()
        costs.setdefault("empty cache", []).append(ours.compile(*link))
        for edit, constants in (("device", (number, number - 1)), ("host-only", (number, number))):
            (ours.folder / "unit02.hip").write_text(projects.rocprim_unit(2, *constants))
            ours.compile("-std=c++17", *RDC, "-c", "unit02.hip")
            costs.setdefault(f"after a {edit} edit in one unit", []).append(ours.compile(*link))
        _copy_objects(ours, peer)
        costs.setdefault("peer", []).append(peer.compile(*link))
        require_same_kernels(peer.folder / "prog", ours.folder / "prog")
    whole = median(costs.pop("peer"))
    for work, each in costs.items():
        yield Row(f"rdc link of 13 units, {work}", whole, median(each), ours.cached_megabytes())


def many_units(peer: Tree, ours: Tree, rounds: int) -> Iterator[Row]:
    projects.small_units(ours.folder, 1000)
    ours.compile(*RDC, "-nogpuinc", "-c", *ours.names("*.hip"))
    _copy_objects(ours, peer)
    for count in (100, 1000):

        def link(tree: Tree, count: int = count) -> Cost:
            tree.start_afresh()
            return tree.compile(*LINK, *tree.names("*.o")[:count], "-o", "prog")

        yield race(f"rdc link of {count} small units", peer, ours, link, rounds, "prog")


def clang_22(peer: Tree, ours: Tree, rounds: int) -> Iterator[Row]:
    """Against clang 22's own parallel options. It splits a link differently, so the code is not compared."""
    variables = CLANG_22.build_variables
    installation = ["--rocm-path=/usr", "--hip-version=5.2.21153", f"-L{variables['HIP_LIB_PATH']}"]
    installation += [f"--rocm-device-lib-path={variables['HIP_DEVICE_LIB_PATH']}"]
    defaults = ["-O3", "-std=c++17", variables["HIPCC_COMPILE_FLAGS_APPEND"], "-Qunused-arguments"]
    peer = Tree(peer.folder, [str(CLANG_22.clang_folder / "clang++"), *installation, *defaults])
    ours = Tree(ours.folder, [*ours.compiler, "-std=c++17", "--hipcc-func-supp"], variables)

    def compile_one(tree: Tree) -> Cost:
        tree.start_afresh()
        jobs = ["--offload-new-driver", "--offload-jobs=2"] if tree is peer else []
        return tree.compile(*FOUR_TARGETS[:3], "--offload-arch=gfx942", *jobs, "-c", "-x", "hip", "one.cpp")

    def link(tree: Tree) -> Cost:
        tree.start_afresh()
        partitions = ["--hip-link", "-flto-partitions=8"] if tree is peer else []
        return tree.compile(*RDC, *partitions, *tree.names("*.o"), "-o", "prog")

    projects.rocprim_units(ours.folder)
    # Clang 22 cannot compile Debian's rocPRIM, but links clang 19's objects.
    replace(ours, variables=CLANG_19.build_variables).compile(*RDC, "-c", *ours.names("*.hip"))
    _copy_objects(ours, peer)
    yield race("rdc link of 13 units, against -flto-partitions=8", peer, ours, link, rounds)
    for tree in (peer, ours):
        (tree.folder / "one.cpp").write_text(Path(KERNELS).read_text() + projects.FENCE)
    yield race("one file, four targets, against --offload-jobs=2", peer, ours, compile_one, rounds)


def _copy_objects(source: Tree, destination: Tree) -> None:
    for name in source.names("*.o"):
        shutil.copy(source.folder / name, destination.folder)


BENCHMARKS = {
    "one-file": one_file,
    "make": _make("make -j2, 40 ordinary files that start in two ways", projects.ordinary_files),
    "five-ways": _make("the same, starting in five ways", partial(projects.ordinary_files, ways=5)),
    "few-files": few_files,
    "own-headers": _make("the same, each starting with its own header", projects.files_with_own_headers),
    "rdc-link": rdc_link,
    "many-units": many_units,
    "clang-22": clang_22,
}
