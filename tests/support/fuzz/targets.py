"""What is fuzzed: each parser of ours, and the subcommands on whole files.

Whatever the input, only an `Error` may be raised, and nothing that is shown may hold a control character.
"""

import io
import random
import shutil
from collections.abc import Callable
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from hipcc_py.bundler.base.demangle import brief, demangle
from hipcc_py.bundler.base.depfiles import read_depfile, write_depfile
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.check import faults
from hipcc_py.bundler.check.host_names import read_host_names
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.code_object.code_object_writer import with_one_note
from hipcc_py.bundler.code_object.fingerprints import fingerprints
from hipcc_py.bundler.code_object.source_lines import source_lines
from hipcc_py.bundler.elf import archive, elf
from hipcc_py.bundler.elf.image import Image
from hipcc_py.bundler.elf.resizing import lay_out
from hipcc_py.bundler.elf.stripping import without_debug
from hipcc_py.bundler.files import bundle_files, containers
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.releases import parse_release
from hipcc_py.bundler.gpu.rocminfo import read_gpus
from hipcc_py.bundler.gpu.targets import parse_gpu
from hipcc_py.bundler.host.constructors import registered_by_constructors
from hipcc_py.bundler.host.offload_entries import registered_by_table, table_entries, unreachable_records
from hipcc_py.bundler.host.registrations import read_registrations
from hipcc_py.bundler.host.relocatable import Relocatable
from hipcc_py.bundler.host.wrappers import read_wrappers
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.canonical_bitcode import canonical
from hipcc_py.bundler.llvm.definitions import read_definitions
from hipcc_py.bundler.llvm.ir_text import IrModule
from hipcc_py.bundler.llvm.module_target import read_target
from hipcc_py.bundler.llvm.precompiled_header import eager_declarations
from hipcc_py.bundler.llvm.retargeting import retargeted
from hipcc_py.bundler.offload import bundle, kpack
from hipcc_py.bundler.offload.compression import decompress
from hipcc_py.bundler.offload.entry_ids import parse_entry_id
from hipcc_py.bundler.offload.offload_binary import read_offload_binaries
from hipcc_py.bundler.offload.spirv import read_spirv
from hipcc_py.bundler.repair import manifests, tensile
from hipcc_py.bundler.report.call_graph import uses_in_code_object
from hipcc_py.console import messages
from hipcc_py.doctor.logs import explain_log
from hipcc_py.driver.compile.passes.cc1 import WRAPPER, Cc1
from hipcc_py.driver.compile.passes.include_graph import IncludeGraph
from hipcc_py.driver.compile.pch.directives import without_comments
from hipcc_py.driver.compile.pch.losses.lost_errors import functions_to_watch
from hipcc_py.driver.compile.pch.preambles import find_preambles
from hipcc_py.driver.options.command_line import CommandLine
from hipcc_py.driver.plan.reading import read_plan
from hipcc_py.driver.plan.steps import final_outputs
from hipcc_py.jobs import jobserver
from hipcc_py.jobs.diagnostics import Deduplicator
from hipcc_py.linker.codegen.outline import read_outline
from hipcc_py.linker.host import host_line
from hipcc_py.linker.host.trace import Trace
from hipcc_py.linker.inputs.inputs import Inputs
from hipcc_py.linker.interface.jobs import Outcome
from hipcc_py.linker.interface.response_files import expand
from hipcc_py.linker.registration.entry_table import constructor_source
from hipcc_py.toolchain.clang_traits import ClangTraits
from hipcc_py.toolchain.prefix_marker import MARKER, read_marker
from tests.support.reports import ID

INPUT = "input"
ANY_FILE = "*.exe *.o *.a *.co *.bc *.hipfb *.ccob *.offload *.ii"
WINDOWS = "*.dll *.obj"
_EDGES = (0, 1, 2, 0x7F, 0x80, 0xFF, 0xFF00, 0xFFFF, 1 << 31, (1 << 32) - 1, 1 << 40, (1 << 63) - 1, 1 << 63, -1, -8)

Step = Callable[[memoryview], object]


class Target(NamedTuple):
    seeds: str  # patterns for the files of `seeds.py`
    steps: list[Step]  # each is given the input, which is also the file INPUT in the working folder
    is_binary: bool = True
    beside: tuple[str, ...] = ()  # the seeds that the input may name

    def seeds_in(self, folder: Path) -> list[Path]:
        return [path for pattern in self.seeds.split() for path in sorted(folder.glob(pattern))]

    def run(self, data: bytes) -> int:
        """The number of steps that took the input."""
        accepted = 0
        Path(INPUT).unlink(missing_ok=True)  # the last one may still be mapped
        Path(INPUT).write_bytes(data)
        for step in self.steps:
            try:
                step(memoryview(data))
                accepted += 1
            except Error as error:
                _require_printable(str(error))
        return accepted


def overwritten(data: bytes, dice: random.Random) -> bytes:
    """The data with a few of its fields changed, and all else where it was."""
    result = bytearray(data)
    for _ in range(dice.randint(1, 3) if data else 0):
        width, places = dice.choice((1, 1, 2, 4, 8)), (dice.randrange(len(data)) for _ in range(50))
        at = next((place for place in places if data[place]), 0)  # most zeros are padding
        at = max(0, at - at % width + dice.choice((0, 0, 0, width, -width)))
        old = int.from_bytes(data[at : at + width], "little")
        new = dice.choice((dice.choice(_EDGES), old + dice.randint(-32, 32), dice.randrange(len(data))))
        result[at : at + width] = (new % (1 << 8 * width)).to_bytes(width, "little")
    return bytes(result)


def _require_printable(text: str) -> None:
    assert text.replace("\n", "").isprintable(), ascii(text)


def _command(line: str) -> Step:
    name, *arguments = line.split()
    main = import_module(f"hipcc_py.commands.{name}").main

    def step(_: memoryview) -> None:
        shown = io.TextIOWrapper(io.BytesIO(), "utf-8")
        with redirect_stdout(shown), mock.patch.object(messages, "write", lambda _, text: shown.write(text)):
            main(arguments)
        shutil.rmtree("folder", ignore_errors=True)
        shown.seek(0)
        _require_printable(shown.read())

    return step


def _elf(data: memoryview) -> None:
    file = elf.Elf(data)
    file.require_whole()
    file.symbol_table(elf.SHT_DYNSYM)
    file.symbol_table(elf.SHT_SYMTAB)
    for section in file.sections:
        if section.type == elf.SHT_RELA:
            list(file.relocations(section))


def _object(data: memoryview) -> object:
    """All that a link asks of an input."""
    contents = Relocatable(data)
    registered = contents.elf and read_registrations(contents.elf), table_entries(contents)
    code = contents.unlinked_code, list(contents.fat_binaries()), contents.offload_images
    return contents.host_symbols, registered, code, list(unreachable_records(contents))


def _program(data: memoryview) -> object:
    image = Image(elf.Elf(data))
    wrappers = {wrapper.address for wrapper in read_wrappers(image)}
    return image.needed, list(registered_by_constructors(image, wrappers)), list(registered_by_table(image))


def _resizing(data: memoryview) -> None:
    file = elf.Elf(data)
    file.require_whole()
    if section := file.section(".hip_fatbin"):
        for size in (100, 50_000):
            lay_out(file, section, size).write([bytes(size)], {})


def _code_object(data: memoryview) -> object:
    code = CodeObject(data)
    found = list(faults.code_object_faults(bundle.Entry(f"{ID}gfx90a", data), code))
    return (
        found,
        code.kernel_count,
        code.provided,
        with_one_note(code),
        list(fingerprints(code)),
        list(uses_in_code_object(code)),
    )


def _lines(data: memoryview) -> object:
    code = CodeObject(data)
    return source_lines(code, {0, *(symbol.value for symbol in code.functions.values())})


def _text(data: memoryview) -> str:
    return str(data, "utf-8", "surrogateescape")


def _words(data: memoryview) -> list[str]:
    return _text(data).replace("\0", "").split()  # no argument or variable can hold a NUL


def _units(_: memoryview) -> object:
    files = Inputs().files_in(INPUT)
    units = [
        (unit.id, unit.with_targets, unit.has_device_code, unit.has_own_wrapper) for f in files for unit in f.units
    ]
    return units, [(file.registers, file.needs_shared_names) for file in files], constructor_source(files, "1")


def _hipcc_line(data: memoryview) -> object:
    return CommandLine([word for word in _words(data) if not word.startswith("@")])  # it could name any file


def _linker_line(data: memoryview) -> object:
    arguments = host_line.parse(_words(data))
    assert [word for argument in arguments for word in argument.words] == _words(data)
    return host_line.front_of_inputs(arguments), list(host_line.named_files(arguments))


def _linker_trace(data: memoryview) -> object:
    text = _text(data).replace("/", "")  # so that it names only files beside it
    trace = Trace(Inputs(), mold_map=text)
    for line in text.split("\n"):
        trace.add_line(line)
    trace.add_dependency_file(text)
    return list(trace.taken), list(trace.unreported(hides_bitcode=True))


def _plan(data: memoryview) -> object:
    return final_outputs(read_plan(Outcome(stderr=bytes(data))).steps)


def _makeflags(data: memoryview) -> None:
    server = jobserver.connect(" ".join(_words(data)).replace("/", "").replace(",", ",9999"))  # no pipe that exists
    assert server in (None, 1)


def _prefix_marker(data: memoryview) -> object:
    Path("prefix", MARKER).parent.mkdir(parents=True, exist_ok=True)
    Path("prefix", MARKER).write_bytes(data)
    return read_marker("prefix")


def _retargeted(data: memoryview) -> object:
    return retargeted(data, "gfx90a", "gfx90c")


def _preambles(data: memoryview) -> object:
    cc1 = Cc1.read(["clang", "-cc1", "-I", ".", "-include", WRAPPER, "-x", "hip", INPUT], ClangTraits(22))
    return without_comments(bytes(data)), find_preambles(cc1, "/usr")


def _places(data: memoryview) -> object:
    return list(Binary(data, INPUT).places())


def _host_names(data: memoryview) -> object:
    binary = Binary(data, INPUT)
    return read_host_names(binary), binary.runtime, binary.kind


def _manifest(name: str) -> Step:
    return lambda data: manifests.updated(name, data, manifests.Changes({"lib/a.co"}, {"lib/b.so": INPUT}))


TARGETS = {
    "windows": Target(WINDOWS, [_places, _host_names]),
    "windows-commands": Target(
        f"{WINDOWS} *.lib", [_command(f"check {INPUT} --rocm 7.2"), _command(f"repair {INPUT} --compress -o output")]
    ),
    "host-names": Target("*.so plain-lto.o", [_host_names]),
    "spirv": Target("*.spv", [read_spirv]),
    "compressed-files": Target("*.gz", [lambda _: list(containers.walk(INPUT))]),
    "packaged-kpack": Target("kpack.zip", [_command(f"check {INPUT} --gpu gfx90a")]),
    "manifests": Target(
        "*.manifest",
        [_manifest(name) for name in ("p.dist-info/RECORD", "DEBIAN/md5sums", "info/has_prefix", "info/paths.json")],
        is_binary=False,
    ),
    "tensile-indexes": Target("*.zlib", [lambda _: tensile.orphaned({"a.dat.zlib": INPUT}, [], ["b.co"])]),
    "elf": Target("*.o *.co *.exe", [_elf]),
    "archives": Target("*.a *.thin", [lambda data: archive.read_archive(data, INPUT)]),
    "bitcode": Target("*.bc", [bitcode.split_files, bitcode.read_module, read_target, canonical, _retargeted]),
    "precompiled-headers": Target("*.pch", [eager_declarations]),
    "bundles": Target("*.hipfb *.ii rdc.o lto.o", [bundle_files.unpack, lambda data: list(bundle.read_bundles(data))]),
    "compression": Target("*.ccob", [decompress]),
    "offload-binaries": Target("*.offload", [lambda data: list(read_offload_binaries(data))]),
    "code-objects": Target("*.co", [_code_object]),
    "kpack": Target("*.kpack", [kpack.read_reference, _places]),
    "embedded-code": Target("*.embedded", [_places]),
    "tar-files": Target("*.tar", [lambda _: list(containers.walk(INPUT))]),
    "baselines": Target(
        "*.json", [_command(f"check plain.co --baseline {INPUT}")], is_binary=False, beside=("plain.co",)
    ),
    "logs": Target("*.log", [lambda _: list(explain_log(INPUT))], is_binary=False),
    "stripping": Target("lines.co", [lambda data: without_debug(elf.Elf(data))]),
    "pruning": Target("*.whl", [_command(f"repair {INPUT} --keep gfx90a -o output")]),
    "objects": Target("*.o", [_object]),
    "programs": Target("*.exe", [_program]),
    "link-inputs": Target("*.o *.a", [_units]),
    "dwarf-lines": Target("lines.co", [_lines]),
    "wheels": Target("*.whl", [lambda _: list(containers.walk(INPUT))]),
    "rocminfo": Target("*.rocminfo", [lambda data: read_gpus(bytes(data))], is_binary=False),
    "target-ids": Target(
        "*.id",
        [lambda data, parse=parse: parse(_text(data)) for parse in (parse_gpu, parse_entry_id, parse_release)],
        is_binary=False,
    ),
    "response-files": Target("*.rsp", [lambda _: expand([f"@{INPUT}"])], is_binary=False),
    "depfiles": Target("*.d", [lambda data: write_depfile(read_depfile(bytes(data)))], is_binary=False),
    "preambles": Target("*.h", [_preambles], is_binary=False),
    "diagnostics": Target("*.log", [lambda data: Deduplicator().fresh_part(bytes(data))], is_binary=False),
    "llvm-text": Target(
        "*.ll", [lambda data: read_outline(bytes(data)), lambda data: read_definitions(_text(data))], is_binary=False
    ),
    "symbols": Target("*.symbol", [lambda data: _require_printable(brief(demangle(_text(data))))], is_binary=False),
    "hipcc-lines": Target("hipcc.line", [_hipcc_line], is_binary=False),
    "linker-lines": Target("linker.line", [_linker_line], is_binary=False),
    "linker-traces": Target("*.trace", [_linker_trace], is_binary=False, beside=("plain.o", "both.a")),
    "plans": Target("*.plan", [_plan], is_binary=False),
    "makeflags": Target("*.flags", [_makeflags], is_binary=False),
    "prefix-markers": Target("*.marker", [_prefix_marker], is_binary=False),
    "include-graphs": Target("*.dot", [lambda data: IncludeGraph(_text(data)).edges()], is_binary=False),
    "watched-functions": Target(
        "*.ll", [lambda data: functions_to_watch(IrModule(bytes(data)), True)], is_binary=False
    ),
    "check": Target(ANY_FILE, [_command(f"check {INPUT} --gpu gfx90a --rocm 6.3")]),
    "inspect": Target(ANY_FILE, [_command(f"inspect {INPUT}"), _command(f"inspect --kernels --no-source {INPUT}")]),
    "diff": Target("*.exe *.co *.hipfb plain.o", [_command(f"diff {INPUT} plain.o")], beside=("plain.o",)),
    "extract": Target(ANY_FILE, [_command(f"extract {INPUT} -o folder")]),
    "repair": Target(ANY_FILE, [_command(f"repair {INPUT} --keep gfx90a --compress --rocm 6.3 -o output")]),
    "resizing": Target("*.exe", [_resizing]),
    "bundle": Target(
        "*.o *.a *.hipfb *.ii",
        [
            _command(f"bundle -unbundle -type=o -targets=host-x86_64-unknown-linux-gnu -input={INPUT} -output=output"),
            _command(f"bundle -unbundle -type=a -targets={ID}gfx90a -input={INPUT} -output=output"),
            _command(f"bundle -type=o -targets=host-x86_64-unknown-linux-gnu -input={INPUT} -output=output"),
        ],
    ),
}
