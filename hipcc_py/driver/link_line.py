"""What a linking call is to produce, and the call as a plain link of objects, for clang to plan."""

import os
from collections.abc import Sequence
from enum import Enum, auto

from . import defaults
from .command_line import CommandLine
from .options import Role
from .saved_temps import DEVICE
from .session import Session

PRODUCT_OPTIONS = ("--emit-static-lib", "--gpu-bundle-output", "--no-gpu-bundle-output", "--offload-link")
_NOT_FORWARDED = (Role.OURS, Role.TARGET, Role.NO_TARGET, Role.DEVICE_LINK, Role.STAGE)


class Product(Enum):
    PROGRAM = auto()  # or a shared library, or the object of `-r -fgpu-rdc`
    LEFT_TO_CLANG = auto()  # the device code stays in the objects for a later link, or is OpenMP's
    DEVICE_LINK = auto()
    STATIC_LIBRARY = auto()
    BUNDLE = auto()
    CODE_OBJECTS = auto()

    @property
    def has_host_link(self) -> bool:
        return self in (Product.PROGRAM, Product.LEFT_TO_CLANG)


def product_of(line: CommandLine) -> Product:
    if line.has("--device-link"):
        return Product.DEVICE_LINK
    if line.links_device_only:
        return Product.CODE_OBJECTS if line.is_on("--no-gpu-bundle-output", "--gpu-bundle-output") else Product.BUNDLE
    if line.has("--emit-static-lib"):
        return Product.STATIC_LIBRARY if line.is_rdc else Product.LEFT_TO_CLANG
    is_for_clang = line.has("-fopenmp-targets=") or (line.has("-r") and not line.is_rdc)
    return Product.LEFT_TO_CLANG if is_for_clang else Product.PROGRAM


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
        elif argument.role not in _NOT_FORWARDED and argument.name not in dropped:
            command += argument.words
    if line.has("-fopenmp-targets="):
        command += [f"--offload-arch={target}" for target in session.targets.by_flag]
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
