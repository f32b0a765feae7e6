"""hipcc-py as users get it: installed by pip from a git URL, by way of a wheel, far from the checkout."""

import shutil
import sys
import sysconfig

from tests.builds.projects import QUICK, assert_runs, write_sources
from tests.support.toolchains import REPOSITORY


def test_installed_from_a_git_url(box):
    for name in ("bundler", "linker", "hipcc_py", "tests"):
        shutil.copytree(REPOSITORY / name, box / "clone" / name, symlinks=True)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, box / "clone")
    for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m copy"):
        box.run(f"git -C clone {command}")
    box.run([sys.executable, "-m", "venv", "--without-pip", "my venv"])
    (packages,) = (box / "my venv").glob("lib/python*/site-packages")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    box.run([sys.executable, "-m", "pip", "wheel", *offline, f"git+file://{box / 'clone'}"])
    (wheel,) = box.folder.glob("*.whl")
    box.run([sys.executable, "-m", "pip", "--python", "my venv/bin/python", "install", *offline, str(wheel)])
    shutil.rmtree(box / "clone")
    assert [path.name for path in packages.iterdir() if path.suffix != ".dist-info"] == ["hipcc_py"]

    # The dependencies are borrowed. Python does not follow that folder's own .pth files back to the checkout.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    hipcc_py = str(box / "my venv/bin/hipcc-py")
    box.run([hipcc_py, "prefix", "prefix"])
    write_sources(box)
    box.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.21)
        project(demo LANGUAGES CXX)
        find_package(hip REQUIRED)
        add_executable(prog main.cpp library.cpp helper.cpp)
        target_compile_options(prog PRIVATE -fgpu-rdc)
        target_link_libraries(prog hip::device)""",
    )
    toolchain_file = str(box / "prefix/share/hipcc-py/toolchain.cmake")
    box.run(["cmake", "-Bbuild", "-DGPU_TARGETS=gfx90a", "--toolchain", toolchain_file], QUICK)
    box.run("cmake --build build", QUICK)
    assert_runs(box, "build/prog")
    assert "in_library" in box.run([hipcc_py, "inspect", "--kernels", "build/prog"]).stdout
    assert "loaded 1 code object" in box.run([hipcc_py, "check", "--load", "build/prog"]).stdout
    assert hipcc_py in (box / "prefix/bin/hipcc").read_text()
    assert box.run([hipcc_py, "--hipcc-fingerprint"]).stdout == box.hipcc("--hipcc-fingerprint").stdout
