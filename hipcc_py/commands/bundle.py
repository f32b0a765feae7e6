"""Pack files into an offload bundle, or take one apart. The options are those of clang-offload-bundler."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from hipcc_py.bundler.base.binary import Chunks, map_file, size_of
from hipcc_py.bundler.base.errors import Error, printable, reading
from hipcc_py.bundler.base.output import pour_chunks, refuse_overwriting, reporting, staged
from hipcc_py.bundler.elf.archive import write_archive
from hipcc_py.bundler.files import bundle_files
from hipcc_py.bundler.offload import compression
from hipcc_py.bundler.offload.bundle import MAX_ENTRIES, Entry
from hipcc_py.bundler.offload.entry_ids import EntryId, conflict, parse_entry_id, stored_id
from hipcc_py.console import environment, messages
from hipcc_py.console.errors import UsageError
from hipcc_py.linker.interface.response_files import expand

_MAX_ALIGNMENT = 1 << 24
_MAX_STREAM_SIZE = 1 << 30  # of an input that is a pipe, and so must be held in memory
_SWITCHES = {
    "unbundle": "write the entries named by -targets to the outputs",
    "list": "print the input's entry IDs",
    "allow-missing-bundles": "write an empty file for a target that the input lacks",
    "check-input-archive": "refuse an archive with a member whose target IDs conflict",
    "hip-openmp-compatible": "let hip and openmp entries stand for each other",
    "compress": "compress the bundle, in the format that ROCm 6.2 and later read",
    "verbose": "name each file written, on standard error",
    "###": "write nothing; there are no other programs whose commands could be shown",
}
_SWITCH_VALUES = {"true": True, "1": True, "false": False, "0": False}


def main(arguments: list[str]) -> int:
    options = parser().parse_args(_without_switch_values(expand(arguments)))
    if options.list:
        if options.unbundle or options.targets or options.outputs:
            raise UsageError("-list takes one input, and no -unbundle, -targets or -output")
        with reading(path := _only(options.inputs, "-list", "-input")):
            entries = bundle_files.unpack(_read(path))
        for entry in entries:
            print(printable(entry.id))
        return 0
    targets = _targets(options)
    if not options.unbundle:
        outputs = [(_only(options.outputs, "bundling", "-output"), _bundle(options, targets))]
    else:
        _require_one_each(options.outputs, targets, "-output")
        refuse_overwriting(options.outputs, options.inputs)
        outputs = list(zip(options.outputs, _unbundle(options, targets), strict=True))
    if not getattr(options, "###"):
        _write(outputs, options.verbose)
    return 0


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hipcc-py bundle", description=__doc__, add_help=False, allow_abbrev=False)

    def add(name: str, help: str, **settings: object) -> None:
        parser.add_argument(f"-{name}", f"--{name}", help=help, **settings)  # type: ignore[arg-type]

    def listed(text: str) -> list[str]:
        return [word for word in text.split(",") if word]

    parser.add_argument("-h", "-help", "--help", action="help", help="show this help")
    add("type", "the type of the payloads, which decides the form", required=True, choices=bundle_files.TYPES)
    add("targets", "the entry IDs", action="extend", type=listed, default=[], metavar="ID,...")
    for name in ("input", "output"):
        add(name, f"an {name}; - is standard {name}", action="append", dest=f"{name}s", default=[], metavar="FILE")
        add(f"{name}s", f"several {name}s", action="extend", type=listed, metavar="FILE,...")
    add("bundle-align", "the alignment of payloads; a fat binary has 4096", type=int, default=1, metavar="N")
    add("compression-level", "zstd's level, from 1 to 22", type=int, metavar="N")
    for name, help in _SWITCHES.items():
        add(name, help, action="store_true", dest=name.replace("-", "_"))
    return parser


def _without_switch_values(arguments: Sequence[str]) -> list[str]:
    """LLVM's tools also take `-compress=true` and `-compress=0`."""
    kept = []
    for argument in arguments:
        name, _, value = argument.partition("=")
        is_on = _SWITCH_VALUES.get(value.lower()) if name.lstrip("-") in _SWITCHES else None
        if is_on is None:
            kept.append(argument)
        elif is_on:
            kept.append(name)
    return kept


def _targets(options: argparse.Namespace) -> list[EntryId]:
    if not 0 < len(options.targets) <= MAX_ENTRIES:
        raise UsageError(f"-targets must name from 1 to {MAX_ENTRIES} entries, such as hip-amdgcn-amd-amdhsa--gfx90a")
    targets = [parse_entry_id(text) for text in options.targets]
    if len(set(targets)) < len(targets):
        twice = next(text for text, target in zip(options.targets, targets, strict=True) if targets.count(target) > 1)
        raise UsageError(f"-targets names {twice} twice")
    if sum(target.kind == "host" for target in targets) > 1:
        raise UsageError("-targets names more than one host")
    return targets


def _bundle(options: argparse.Namespace, targets: list[EntryId]) -> Chunks:
    if options.type == "a":
        raise UsageError(
            "-type=a is for -unbundle alone; bundle each object, and put the results in an archive with ar"
        )
    _require_one_each(options.inputs, targets, "-input")
    if processor := conflict(targets):
        raise UsageError(f"the targets for {processor} conflict: name a feature in all of them, or in none")
    if not 0 < options.bundle_align <= _MAX_ALIGNMENT:
        raise UsageError(f"-bundle-align must be from 1 to {_MAX_ALIGNMENT}")
    entries = [Entry(stored_id(text), _read(path)) for text, path in zip(options.targets, options.inputs, strict=True)]
    host = next((path for entry, path in zip(entries, options.inputs, strict=True) if entry.kind == "host"), None)
    level = options.compression_level and max(1, min(options.compression_level, 22))
    with reading(host or options.outputs[0]):
        return bundle_files.pack(options.type, entries, options.bundle_align, _format(options), level)


def _format(options: argparse.Namespace) -> compression.Format | None:
    asked = environment.text("OFFLOAD_BUNDLER_COMPRESS")
    if not (options.compress if asked is None else asked == "1"):
        return None
    version = environment.text("COMPRESSED_BUNDLE_FORMAT_VERSION") or "2"
    if version not in ("2", "3"):
        raise environment.wrong("COMPRESSED_BUNDLE_FORMAT_VERSION", "is neither 2 nor 3")
    return compression.Format(int(version))


def _unbundle(options: argparse.Namespace, targets: list[EntryId]) -> list[Chunks]:
    data = _read(path := _only(options.inputs, "-unbundle", "-input"))
    alike, found = options.hip_openmp_compatible, list[Chunks | None]()
    with reading(path):
        if options.type == "a":
            archives = bundle_files.device_archives(data, path, targets, alike, options.check_input_archive)
            found += (write_archive(members) if members else None for members in archives)
            absent, has = [write_archive([])] * len(targets), ""
        else:
            entries = bundle_files.unpack(data)
            found += (entry and [entry.payload] for entry in (bundle_files.pick(entries, t, alike) for t in targets))
            # A file that is no bundle is all host code.
            absent = [[data] if target.kind == "host" and not entries else [] for target in targets]
            has = f" (it has {', '.join(printable(each.id) for each in entries) or 'no entries'})"
    missing = [text for text, chunks in zip(options.targets, found, strict=True) if chunks is None]
    if missing and not options.allow_missing_bundles:
        cure = "correct -targets, or give -allow-missing-bundles"
        raise Error(f"{printable(path)}: cannot find bundles for {', '.join(missing)}{has}; {cure}")
    return [stand_in if chunks is None else chunks for chunks, stand_in in zip(found, absent, strict=True)]


def _only(paths: list[str], mode: str, option: str) -> str:
    if len(paths) != 1:
        raise UsageError(f"{mode} takes exactly one {option}, not {len(paths)}")
    return paths[0]


def _require_one_each(paths: list[str], targets: list[EntryId], option: str) -> None:
    if len(paths) != len(targets):
        raise UsageError(f"there are {len(targets)} targets and {len(paths)} {option} files; give one for each")


def _read(path: str) -> memoryview:
    if path != "-" and (os.path.isfile(path) or not os.path.exists(path)):
        return map_file(path)
    with open(0 if path == "-" else path, "rb") as stream:  # such as /dev/null, which clang gives for the host
        contents = bytearray()
        while len(contents) <= _MAX_STREAM_SIZE and (piece := stream.read(1 << 20)):
            contents += piece
    if len(contents) > _MAX_STREAM_SIZE:
        raise Error(f"{printable(path)}: it gives more than {_MAX_STREAM_SIZE} bytes; save it as a file first")
    return memoryview(contents)


def _write(outputs: Sequence[tuple[str, Chunks]], verbose: bool) -> None:
    """No file appears before all are written."""
    with ExitStack() as stack:
        for path, chunks in outputs:
            if path == "-":
                pour_chunks(sys.stdout.buffer, chunks)
                continue
            with reporting(path), open(stack.enter_context(staged(path)), "wb") as file:
                pour_chunks(file, chunks)
            if verbose:
                messages.write(messages.STDERR, f"{printable(path)}: {size_of(chunks)} bytes\n")
