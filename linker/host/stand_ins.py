"""Makes scratch copies that take an input's place on the host linker's line."""

import os
from collections.abc import Sequence

from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.elf.archive import NewMember, write_archive
from hipcc_py.linker.inputs.inputs import Inputs
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.interface.errors import LinkError, report
from hipcc_py.linker.interface.protocols import Driver

from .host_line import LinkerArgument, input_argument, named_files


def replace_bare_bundles(
    arguments: list[LinkerArgument], inputs: Inputs, driver: Driver
) -> tuple[list[LinkerArgument], list[InputFile]]:
    """Swap each `-fgpu-rdc -flto` object, which no linker or archive index can read, for its host part.

    Returns the new line, and the objects that were swapped.
    """
    line = list(arguments)
    swapped: list[InputFile] = []
    copies: dict[str, str] = {}
    for place, path in named_files(arguments):
        files = inputs.files_in(path)
        if not (bundles := [file for file in files if file.is_bare_bundle]):
            continue
        if path not in copies:
            swapped += bundles
            loose = inputs.members(path) is None
            copies[path] = (
                _copy_object(files[0], inputs, driver) if loose else copy_archive(path, files, inputs, driver)
            )
        line[place] = input_argument(copies[path])
    return line, swapped


def refuse_unswapped(read: Sequence[str], inputs: Inputs) -> None:
    """Stop if the linker opened a bare bundle after all. lld would skip it with a mere warning."""
    stand_ins = {os.path.realpath(path) for path in inputs.names}
    originals = (path for path in read if os.path.realpath(path) not in stand_ins)
    if unread := [file.name for path in originals for file in inputs.files_in(path) if file.is_bare_bundle]:
        summary = "a linker script names objects from -fgpu-rdc -flto, which no host linker can read:"
        raise LinkError(report(summary, unread, "Name them, or their archive, on the command line instead."))


def copy_archive(original: str, files: Sequence[InputFile], inputs: Inputs, driver: Driver) -> str:
    """An indexed archive of these files' host parts. It keeps the original's name, for `--exclude-libs`."""
    path = driver.scratch_path(os.path.basename(original))
    members: dict[str, tuple[NewMember, InputFile]] = {}
    for file in files:
        name = os.path.basename(file.place.name).replace("\n", " ")
        name = f"{len(members)}-{name}" if name in members else name
        with file.open() as contents:
            if len(contents.host):
                host = memoryview(bytes(contents.host))  # a copy, so that the file need not stay open
                members[name] = NewMember(name, host, sorted(contents.host_symbols.defined)), file
    write_chunks(path, write_archive([member for member, _ in members.values()]))
    inputs.add_stand_in_archive(path, original, [(name, file) for name, (_, file) in members.items()])
    return path


def _copy_object(file: InputFile, inputs: Inputs, driver: Driver) -> str:
    path = driver.scratch_path(os.path.basename(file.place.path))
    with file.open() as contents:
        # Device code alone, from --cuda-device-only, has no host part. To a linker, a comment is an empty script.
        write_chunks(path, [contents.host if len(contents.host) else b"/* device code only */\n"])
    inputs.add_stand_in(path, file)
    return path
