"""The files of ggml, LAMMPS and rocThrust that the benchmarks build. The sources are Debian's: about 220 MB, once."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

SOURCES = Path("/var/cache/hipcc-py-benchmarks")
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
    targets: str
    header: str = ""  # the project's main one, which a second setting names
    is_linked: bool = False
    # With either of these, a second build is timed, and hipcc has ccache in front of it.
    earlier_targets: str = ""
    edited: str = ""  # the file that gets one more declaration
    is_on_new_runner: bool = False


_GGML = Workload(
    "ggml/src/ggml-cuda/%.cu",
    "acc arange argmax clamp concat conv2d cpy diagmask getrows im2col norm pad pool2d quantize rope scale softmax "
    "sumrows unary upscale",
    "-O3 -std=c++17 -DNDEBUG -DGGML_USE_HIP -DGGML_HIP_NO_VMM -Iggml/include -Iggml/src",
    "gfx1100",
    "ggml/src/ggml-cuda/common.cuh",
)
_SIX_FILES = _GGML._replace(names="acc concat getrows norm rope softmax")
_SIX_GPUS = _SIX_FILES._replace(targets="gfx1030,gfx1100,gfx1101,gfx1102,gfx1150,gfx1151")
_HEADER_EDIT = _GGML._replace(names="binbcast convert mmvf norm rope unary", header="", edited=_GGML.header)
_LAMMPS = Workload(
    "lammps/src/KOKKOS/%_kokkos.cpp",
    "fix_nve fix_setforce fix_gravity fix_momentum compute_temp fix_viscous fix_enforce2d region_block",
    "-O3 -std=c++20 -DNDEBUG -DLMP_KOKKOS -Ilammps/src -Ilammps/src/STUBS -Ilammps/src/KOKKOS "
    "-isystem usr/include/kokkos",
    "gfx942",
    "lammps/src/KOKKOS/kokkos_type.h",
)
_LAMMPS_DEBUG = _LAMMPS._replace(flags=f"{_LAMMPS.flags} -O2 -g")
WORKLOADS = {
    "ggml-unchanged": _SIX_FILES._replace(header="", earlier_targets="gfx1100"),
    "ggml-header-edit": _HEADER_EDIT,
    "ggml-header-edit-in-ci": _HEADER_EDIT._replace(is_on_new_runner=True),
    "ggml-add-a-gpu": _SIX_FILES._replace(
        header="", targets="gfx90a,gfx942,gfx1030,gfx1100,gfx1201", earlier_targets="gfx90a,gfx942,gfx1030,gfx1100"
    ),
    "ggml-rdc-edit-in-ci": _GGML._replace(
        names="binbcast convert getrows norm rope unary",
        flags=f"{_GGML.flags} -fgpu-rdc",
        header="",
        is_linked=True,
        edited="ggml/src/ggml-cuda/norm.cu",
        is_on_new_runner=True,
    ),
    "lammps-add-a-gpu": _LAMMPS_DEBUG._replace(
        names="fix_nve fix_setforce compute_temp region_block",
        header="",
        targets="gfx90a,gfx942",
        earlier_targets="gfx90a",
    ),
    "ggml": _GGML,
    "ggml-six-gpus": _SIX_GPUS,
    "ggml-one-file": _GGML._replace(names="mmvf", header=""),
    "lammps": _LAMMPS,
    "lammps-debug": _LAMMPS_DEBUG,
    "thrust": Workload(
        "rocthrust/examples/%.cu",
        "basic_vector expand minmax norm saxpy scan_by_key stream_compaction sum",
        "-O3 -std=c++17 -Irocthrust/examples",
        "gfx942",
    ),
    # A second list, to show that a figure is not that of its files alone.
    "ggml-other-files": _GGML._replace(
        names="add-id conv-transpose-1d conv2d-dw conv2d-transpose count-equal cross-entropy-loss diag fill gla mmid "
        "opt-step-adamw opt-step-sgd pad_reflect_1d roll set set-rows softcap ssm-conv tsembd wkv"
    ),
    "ggml-six-gpus-other-files": _SIX_GPUS._replace(names="conv2d-dw cross-entropy-loss gla opt-step-sgd set ssm-conv"),
    "lammps-other-files": _LAMMPS._replace(
        names="fix_nve_sphere fix_spring_self fix_wall_reflect fix_addforce fix_dt_reset compute_erotate_sphere"
    ),
}


def download() -> None:
    if not (SOURCES / "ready").exists():
        shutil.rmtree(SOURCES, ignore_errors=True)
        SOURCES.mkdir(parents=True)
        subprocess.run(["bash", "-ec", _DOWNLOAD], cwd=SOURCES, check=True)
        (SOURCES / "ready").touch()


def make_command(work: Workload, folder: Path, targets: str, jobs: int = 2) -> list[str]:
    """It builds everything into `folder`, with the compiler in HIPCC."""
    objects = " ".join(f"{folder}/{name}.o" for name in work.names.split())
    compiler = f"$(HIPCC) {work.flags} --offload-arch={targets} -isystem usr/include -fPIC"
    link = f"\t{compiler} --hip-link -shared $^ -o {folder}/all.so\n" if work.is_linked else ""
    rule = f"{folder}/%.o: {work.pattern}\n\t{compiler} -MMD -x hip -c $< -o $@\n"
    (folder / "Makefile").write_text(f"all: {objects}\n{link}{rule}")
    return ["make", "-sB", f"-j{jobs}", "-C", str(SOURCES), "-f", str(folder / "Makefile")]
