"""Decides what a linking call is to produce, and restates it as a plain link of objects for clang to plan."""

import os
from collections.abc import Sequence
from enum import Enum, auto

from hipcc_py.driver.compile.saved_temps import DEVICE
from hipcc_py.driver.options import defaults, host_flags
from hipcc_py.driver.options.command_line import CommandLine
from hipcc_py.driver.options.table import Role
from hipcc_py.driver.plan.session import Session

PRODUCT_OPTIONS = ("--emit-static-lib", "--gpu-bundle-output", "--no-gpu-bundle-output", "--offload-link")
_NOT_FORWARDED = (Role.OURS, Role.TARGET, Role.NO_TARGET, Role.DEVICE_LINK, Role.STAGE)


class Product(Enum):
    PROGRAM = auto()  # or a shared library, or the object of `-r -fgpu-rdc`
    LEFT_TO_CLANG = auto()  # the device code stays in the objects for a later link
    OPENMP_PROGRAM = auto()  # clang links its device code
    DEVICE_LINK = auto()
    STATIC_LIBRARY = auto()
    BUNDLE = auto()
    CODE_OBJECTS = auto()

    @property
    def has_host_link(self) -> bool:
        return self is Product.PROGRAM or self.is_made_by_clang

    @property
    def is_made_by_clang(self) -> bool:
        return self in (Product.LEFT_TO_CLANG, Product.OPENMP_PROGRAM)


def product_of(session: Session) -> Product:
    line = session.line
    if line.has("--device-link"):
        return Product.DEVICE_LINK
    if line.links_device_only:
        return Product.CODE_OBJECTS if line.is_on("--no-gpu-bundle-output", "--gpu-bundle-output") else Product.BUNDLE
    if line.has("--emit-static-lib"):
        return Product.STATIC_LIBRARY if _is_rdc(session) else Product.LEFT_TO_CLANG
    if line.has("-r") and not _is_rdc(session):
        return Product.LEFT_TO_CLANG
    return Product.OPENMP_PROGRAM if line.has("-fopenmp-targets=") else Product.PROGRAM


def _is_rdc(session: Session) -> bool:
    """If the line does not say, a configuration file of clang's may."""
    line = session.line
    if line.has("-fgpu-rdc", "-fno-gpu-rdc"):
        return line.is_rdc
    configuration = (word for each in line.arguments if "-config" in each.name for word in each.words)
    question = [*session.clang, *configuration, "-w", "--cuda-host-only", "-nogpuinc", "-c", "-x", "hip", os.devnull]
    return any(step.has("-fgpu-rdc") for step in session.planner.plan([question], quiet=True)[0])


def host_command(session: Session, product: Product, objects: Sequence[str]) -> list[str]:
    """Without the options that would make clang link device code itself. `objects` stand for the sources."""
    line = session.line
    before, after = defaults.link_flags(line, session.toolchain)
    command = [*session.clang, *before, *_default_output(line, product)]
    dropped = ("--hip-link", *(() if product.has_host_link else PRODUCT_OPTIONS))
    compiled = iter(objects)
    for argument in line.arguments:
        if argument.is_source:
            command.append(next(compiled))
        elif (argument.name, argument.value) == ("-l", "amdhip64"):
            command.append(defaults.runtime_option(session.toolchain))
        elif argument.role not in _NOT_FORWARDED and argument.name not in dropped:
            command += host_flags.for_host_link(argument, line, session.toolchain)
    if product is Product.OPENMP_PROGRAM:
        command += [f"--offload-arch={target}" for target in session.targets.by_flag]
        if not line.has("-fopenmp-targets="):
            command += defaults.if_needed(["--offload-link"])
    else:  # whatever clang's configuration files say
        command += defaults.if_needed(["-fno-gpu-rdc"])
    if product is Product.PROGRAM:
        command += defaults.hip_link_flags(line, session.toolchain)
        command += defaults.if_needed(["-Wno-option-ignored"])  # on clang's default GPU, which nothing is linked for
    for_device = (each for each in line.arguments if each.name.startswith(("--hip-link", "-Xoffload-")))
    if line.sources or line.with_role(Role.DEVICE_LINK) or any(for_device) or not product.has_host_link:
        command.append("-Qunused-arguments")  # they are for the steps that this command no longer has
    return command + after


def _default_output(line: CommandLine, product: Product) -> list[str]:
    if product is Product.DEVICE_LINK:
        return ["-o", "a_dlink.o"]  # as nvcc names it
    if product is Product.BUNDLE and (inputs := line.with_role(Role.INPUT)):
        return ["-o", f"{os.path.basename(inputs[0].value)}-{DEVICE}.hipfb"]
    return []
