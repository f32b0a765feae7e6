"""Kokkos's headers, set up for HIP with `-fgpu-rdc`. Debian configures them for OpenMP, but ships both."""

import re
import shutil
from pathlib import Path

_WANTED = (
    "KOKKOS_ENABLE_(?:HIP|SERIAL|HIP_RELOCATABLE_DEVICE_CODE)|KOKKOS_ARCH_AMD_(?:GFX942|GPU)"
    "|DESUL_ATOMICS_ENABLE_HIP(?:_SEPARABLE_COMPILATION)?"
)


def copy_for_hip(folder: Path) -> None:
    shutil.copytree("/usr/include/kokkos", folder)
    for path in (folder / "KokkosCore_config.h", folder / "desul/atomics/Config.hpp"):
        text = re.sub(rf"/\* #undef ({_WANTED}) \*/", r"#define \1", path.read_text())
        path.write_text(re.sub(r"(?m)^#define .*_ENABLE_OPENMP$", "", text))
    for path in folder.glob("KokkosCore_Config_*Backend.hpp"):
        path.write_text(re.sub(r"(.*_)OPENMP(\.hpp.*)", r"\1SERIAL\2\n\1HIP\2", path.read_text()))
    with open(folder / "KokkosCore_Config_SetupBackend.hpp", "a") as file:
        file.write("#include <setup/Kokkos_Setup_HIP.hpp>\n")
