"""Times `make -j2` of files from ggml, LAMMPS and rocThrust against hipcc 7.2, and checks that the kernels are equal.

`python -m benchmarks` runs this under `scripts/current-rocm`. The sources are Debian's: about 220 MB, once.
"""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import DEBIAN_HIPCC, Cost, Row, Tree, median, require_same_kernels
from tests.support import fat_binary
from tests.support.sandbox import HIPCC_PY

_DOWNLOAD = r"""
mkdir -p lists/partial ggml lammps rocthrust
sed 's/^deb /deb-src /' /etc/apt/sources.list >sources.list
apt="apt-get -qq -o APT::Sandbox::User=root"
sources="$apt -o Dir::Etc::SourceList=$PWD/sources.list -o Dir::Etc::SourceParts=- -o Dir::State::Lists=$PWD/lists"
$apt update
$sources update
$sources source --download-only --tar-only ggml lammps rocthrust
$apt download -t experimental libhipblas-dev libhipblas-common-dev librocblas-dev libkokkos-dev
for package in *.deb; do dpkg -x "$package" .; done
for name in ggml rocthrust; do tar xf ${name}_*.orig.tar.* -C $name --strip-components=1; done
tar xf lammps_*.orig.tar.* -C lammps src
rm *.deb *.tar.*
# Debian configures Kokkos for OpenMP, but its headers hold the HIP back end too.
cd usr/include/kokkos
wanted='KOKKOS_ENABLE_(HIP|SERIAL)|KOKKOS_ARCH_AMD_(GFX942|GPU)|DESUL_ATOMICS_ENABLE_HIP'
sed -Ei "s,/\* #undef ($wanted) \*/,#define \1,; /#define .*_ENABLE_OPENMP$/d" \
  KokkosCore_config.h desul/atomics/Config.hpp
sed -i '/_OPENMP.hpp/{h; s/OPENMP/SERIAL/p; x; s/OPENMP/HIP/}' KokkosCore_Config_*Backend.hpp
echo '#include <setup/Kokkos_Setup_HIP.hpp>' >>KokkosCore_Config_SetupBackend.hpp
"""


class Workload(NamedTuple):
    pattern: str  # of the sources, as make writes one
    names: str
    flags: str
    header: str = ""  # the project's main one
    is_edited: bool = False  # whether a second build is timed, after an edit of that header


_GGML = Workload(
    "ggml/src/ggml-cuda/%.cu",
    "acc arange argmax clamp concat conv2d cpy diagmask getrows im2col norm pad pool2d quantize rope scale softmax "
    "sumrows unary upscale",
    "-O3 -std=c++17 -DNDEBUG -DGGML_USE_HIP -DGGML_HIP_NO_VMM -Iggml/include -Iggml/src --offload-arch=gfx1100",
    "ggml/src/ggml-cuda/common.cuh",
)
_GGML_50 = sorted(
    f"{_GGML.names} add-id argsort binbcast conv-transpose-1d conv2d-dw conv2d-transpose convert count-equal "
    "cross-entropy-loss cumsum diag fill gla mean mmid opt-step-adamw opt-step-sgd out-prod pad_reflect_1d roll set "
    "set-rows softcap solve_tri ssm-conv ssm-scan sum tri tsembd wkv".split()
)
_LAMMPS = Workload(
    "lammps/src/KOKKOS/%_kokkos.cpp",
    "fix_nve fix_setforce fix_gravity fix_momentum compute_temp fix_viscous fix_enforce2d region_block",
    "-O3 -std=c++20 -DNDEBUG -DLMP_KOKKOS -Ilammps/src -Ilammps/src/STUBS -Ilammps/src/KOKKOS "
    "-isystem usr/include/kokkos --offload-arch=gfx942",
    "lammps/src/KOKKOS/kokkos_type.h",
)
WORKLOADS = {
    "ggml": _GGML,
    "ggml-six-gpus": _GGML._replace(
        names="acc concat getrows norm rope softmax", flags=f"{_GGML.flags},gfx1030,gfx1101,gfx1102,gfx1150,gfx1151"
    ),
    "ggml-header-edit": _GGML._replace(names="binbcast convert mmvf norm rope unary", is_edited=True),
    "ggml-one-file": _GGML._replace(names="mmvf", header=""),
    "ggml-5-files": _GGML._replace(names=" ".join(_GGML_50[::10])),
    "ggml-50-files": _GGML._replace(names=" ".join(_GGML_50)),
    "lammps": _LAMMPS,
    "lammps-debug": _LAMMPS._replace(flags=f"{_LAMMPS.flags} -O2 -g"),
    "thrust": Workload(
        "rocthrust/examples/%.cu",
        "basic_vector expand minmax norm saxpy scan_by_key stream_compaction sum",
        "-O3 -std=c++17 -Irocthrust/examples --offload-arch=gfx942",
    ),
}


def download(sources: Path) -> None:
    if not (sources / "ready").exists():
        shutil.rmtree(sources, ignore_errors=True)
        sources.mkdir(parents=True)
        subprocess.run(["bash", "-ec", _DOWNLOAD], cwd=sources, check=True)
        (sources / "ready").touch()


def build(tree: Tree, work: Workload, sources: Path) -> Cost:
    objects = " ".join(f"{tree.folder}/{name}.o" for name in work.names.split())
    command = f"$(HIPCC) {work.flags} -isystem usr/include -fPIC -MMD -x hip -c $< -o $@"
    (tree.folder / "Makefile").write_text(f"all: {objects}\n{tree.folder}/%.o: {work.pattern}\n\t{command}\n")
    make = ("make", "-sBj2", "-C", str(sources), "-f", str(tree.folder / "Makefile"))
    tree.start_afresh("*.o")
    cost = tree.run(*make, quiet=True)
    if not work.is_edited:
        return cost
    text = (header := sources / work.header).read_text()
    try:
        header.write_text(f"{text}\nvoid added_by_an_edit();\n")
        return tree.run(*make, quiet=True)
    finally:
        header.write_text(text)


def measure(name: str, rounds: int, sources: Path, scratch: Path) -> Iterator[Row]:
    work = WORKLOADS[name]
    settings: dict[str, dict[str, str]] = {"hipcc": {}, "by default": {}}
    if work.header and not work.is_edited:
        settings["header named"] = {"HIPCC_PY_PRECOMPILE": work.header}
    trees = {
        setting: Tree(Path(tempfile.mkdtemp(dir=scratch)), [str(HIPCC_PY if number else DEBIAN_HIPCC)], variables)
        for number, (setting, variables) in enumerate(settings.items())
    }
    turns = [[build(tree, work, sources) for tree in trees.values()] for _ in range(rounds)]
    costs = dict(zip(trees, map(median, zip(*turns, strict=True)), strict=True))
    peer = trees.pop("hipcc")
    for setting, tree in trees.items():
        for each in (each for each in peer.names("*.o") if has_kernels(peer.folder / each)):
            require_same_kernels(peer.folder / each, tree.folder / each)
        yield Row(f"{name}, {setting}", costs["hipcc"], costs[setting], tree.cached_megabytes())


def has_kernels(path: Path) -> bool:
    return b".hip_fatbin" in path.read_bytes() and bool(fat_binary.instructions(path))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_projects", description=__doc__)
    parser.add_argument("--only", action="append", choices=WORKLOADS, help="run this workload (default: all)")
    parser.add_argument("--rounds", type=int, default=1, help="timed builds per setting (default: %(default)s)")
    parser.add_argument("--sources", type=Path, default=Path("/var/cache/hipcc-py-benchmarks"), help="where they go")
    options = parser.parse_args()
    download(options.sources)
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only or WORKLOADS:
            for row in measure(name, max(1, options.rounds), options.sources, Path(scratch)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
