"""Times `make -j2` of files from ggml, LAMMPS and rocThrust against hipcc 7.2, and checks that the kernels are equal.

Run it as `scripts/current-rocm python -m benchmarks.real_projects`. The sources are Debian's: about 220 MB, once.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import DEBIAN_HIPCC, Cost, Tree, require_same_kernels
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
$apt download -t experimental libhipblas-dev libhipblas-common-dev librocblas-dev librocthrust-dev libkokkos-dev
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


def measure(name: str, rounds: int, sources: Path, scratch: Path) -> None:
    work = WORKLOADS[name]
    peer, ours = (Tree(Path(tempfile.mkdtemp(dir=scratch)), [str(each)]) for each in (DEBIAN_HIPCC, HIPCC_PY))
    settings = {"by default": ours}
    if work.header and not work.is_edited:
        settings["header named"] = replace(ours, variables={"HIPCC_PY_PRECOMPILE": work.header})
    times = statistics.median(build(peer, work, sources).seconds for _ in range(rounds))
    for setting, tree in settings.items():
        cost = sorted(build(tree, work, sources) for _ in range(rounds))[rounds // 2]
        for each in (each for each in peer.names("*.o") if fat_binary.instructions(peer.folder / each)):
            require_same_kernels(peer.folder / each, tree.folder / each)
        cached = sum(each.stat().st_size for each in (tree.folder / "cache").rglob("*")) / 1e6
        figures = f"hipcc {times:.1f} s, hipcc-py {cost.seconds:.1f} s, {times / cost.seconds:.2f}x"
        print(f"{name}, {setting}: {figures}; peak {cost.megabytes:.0f} MB, cache {cached:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_projects", description=__doc__)
    parser.add_argument("--only", action="append", choices=WORKLOADS, help="run this workload (default: all)")
    parser.add_argument("--rounds", type=int, default=1, help="timed builds per setting (default: %(default)s)")
    parser.add_argument("--sources", type=Path, default=Path("/var/cache/hipcc-py-benchmarks"), help="where they go")
    options = parser.parse_args()
    download(options.sources)
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only or WORKLOADS:
            measure(name, max(1, options.rounds), options.sources, Path(scratch))


if __name__ == "__main__":
    main()
