"""Keeps device code from vanishing in a link that has both OpenMP's and HIP's.

Only clang's linker wrapper can link OpenMP's, and it knows only the new offload driver's objects.
"""

import os
from collections.abc import Sequence

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.check.check import check_binary
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.linker.host.named_inputs import named_inputs
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.interface.errors import LinkError, report
from hipcc_py.linker.interface.request import LinkRequest, Policy

_APART = "Or link one of the two kinds into a shared library."


def refuse_foreign_code(files: Sequence[InputFile]) -> None:
    """For our own link, whose host linker would drop that code."""
    if offenders := [file.name for file in files if file.has_foreign_code]:
        summary = "these inputs hold device code that is not HIP's, such as OpenMP's, which this link would drop:"
        raise LinkError(report(summary, offenders, f"Link with -fopenmp and --offload-arch. {_APART}"))


def refuse_classic_units(request: LinkRequest) -> None:
    """For clang's link. An archive's member may not be needed; if it is, the host linker misses its fat binary."""
    files = [file for files in named_inputs(request.host_command) for file in files if not file.archive_path]
    names = dict(request.names)
    if classic := [names.get(file.place.path, file.name) for file in files if file.units and not _is_packaged(file)]:
        foreign = [names.get(file.place.path, file.name) for file in files if file.has_foreign_code]
        openmp = f" of {', '.join(foreign)}" if foreign else ""
        summary = f"the OpenMP offload code{openmp} cannot be linked along with these HIP -fgpu-rdc inputs:"
        cure = f"Compile them with --offload-new-driver, or without -fgpu-rdc. {_APART}"
        raise LinkError(report(summary, classic, cure))


def check_program(path: str, name: str, policy: Policy) -> None:
    """Hold the HIP code that clang linked to the promise."""
    findings = check_binary(Binary(map_file(path), name)) if policy.verify != "off" and os.path.exists(path) else []
    if causes := [finding.cause for finding in findings if finding.severity == "error" and not finding.is_doubt]:
        summary = "clang's link of OpenMP offload code broke the HIP code beside it:"
        raise LinkError(report(summary, causes, f"Name the objects in place of their archive. {_APART}"))


def _is_packaged(file: InputFile) -> bool:
    with file.open() as contents:
        return any(image.is_hip for image in contents.offload_images)
