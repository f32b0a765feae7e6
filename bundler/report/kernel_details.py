"""Describes one kernel or device function in full: what limits it, what it calls, and its instructions."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import reading
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.code_object.instruction_counts import InstructionCounts, added, count_instructions
from hipcc_py.bundler.code_object.notes import Metadata
from hipcc_py.bundler.code_object.references import is_literal
from hipcc_py.bundler.files.device_code import DeviceCode, StrPath, iter_device_code
from hipcc_py.bundler.gpu.occupancy import SIMDS
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.tools.llvm import Llvm

from .advice import Advice, advise
from .call_graph import CallGraph, uses_in_code_object
from .kernels import Kernel, named, occupancy_of, read_kernels, with_sources
from .listing import Disassembler, Listing, require_machine_code
from .names import AmbiguousName, Fit, fit, is_ambiguous


class Argument(NamedTuple):
    offset: int | None
    size: int | None
    kind: str  # such as "global_buffer", "by_value" or "hidden_block_count_x"
    name: str  # "" unless it was compiled with -fhip-kernel-arg-name


class KernelDetails(NamedTuple):
    kernel: Kernel
    arguments: tuple[Argument, ...]
    occupancy_bounds: dict[str, int]  # what each resource allows
    limited_by: tuple[str, ...]
    is_kernel: bool = True  # or else a device function
    advice: tuple[Advice, ...] = ()
    needs_hostcall: bool | None = None
    calls: tuple[str, ...] = ()
    reaches: tuple[str, ...] = ()  # the further functions, behind those calls or in tables
    reached_by: tuple[str, ...] = ()  # the kernels that reach a device function
    counts: InstructionCounts | None = None
    callee_counts: InstructionCounts | None = None  # of `calls` and `reaches` together
    instructions: tuple[str, ...] = ()


def describe_kernel(
    path: StrPath, name: str, *, disassemble: bool = False, llvm_bin: StrPath | None = None
) -> list[KernelDetails]:
    """The kernel or device function that has `name` in its name, on each target.

    `disassemble` runs llvm-objdump, to count and list the instructions. `llvm_bin` is searched for it first.
    """
    matches = find_functions(iter_device_code(path), name, os.fspath(path))
    if not disassemble:
        return [each.details() for each in matches]
    with Llvm.in_folder(llvm_bin) as llvm:
        return with_listings(matches, llvm)


class Match(NamedTuple):
    piece: "_Piece"
    mangled: str

    @property
    def code(self) -> DeviceCode:
        return self.piece.code

    def details(self) -> KernelDetails:
        with reading(self.code.where):
            return self.piece.details(self.mangled)

    def with_instructions(self, details: KernelDetails, llvm: Llvm, listed: bool) -> KernelDetails:
        """With their counts, and if `listed` with their text."""
        if self.code.kind != "code-object":
            return details
        with reading(self.code.where):
            return self.piece.with_instructions(details, llvm, listed)


def with_listings(matches: Sequence[Match], llvm: Llvm) -> list[KernelDetails]:
    if matches and not any(each.code.kind == "code-object" for each in matches):
        require_machine_code(matches[0].code)
    return [each.with_instructions(each.details(), llvm, listed=True) for each in matches]


def find_functions(pieces: Iterable[DeviceCode], name: str, where: str) -> list[Match]:
    """The kernels or functions that `name` fits best."""
    best, names, matches = Fit.PART_OF_SYMBOL, set[str](), list[Match]()
    for code in pieces:
        piece = _Piece(code)
        with reading(code.where):
            fits = [(mangled, fit(name, mangled, is_kernel)) for mangled, is_kernel in piece.functions.items()]
        for mangled, quality in fits:
            if quality > best:
                best, names, matches = quality, set(), []
            if quality == best:
                names.add(demangle(mangled))
                if not is_ambiguous(best, names):  # or a short part would keep a whole library in memory
                    matches.append(Match(piece, mangled))
    if is_ambiguous(best, names):
        raise AmbiguousName(where, name, names)
    return matches


class _Piece:
    """What is read once for all the matches in one code object or module."""

    def __init__(self, code: DeviceCode) -> None:
        self.code = code

    @cached_property
    def functions(self) -> dict[str, bool]:
        """Each one's symbol, and whether it is a kernel."""
        if self.code.kind == "bitcode":
            module = bitcode.read_module(self.code.data)
            functions = [each.name for each in module.symbols if each.defined and each.kind == "function"]
            return dict.fromkeys(functions, False) | dict.fromkeys(module.kernels, True)
        if self.code.kind != "code-object":
            return dict.fromkeys(self._kernels, True)
        functions = [name for name, symbol in self._image.functions.items() if not is_literal(symbol)]
        return dict.fromkeys(functions, False) | dict.fromkeys(self._metadata, True)

    @cached_property
    def _image(self) -> CodeObject:
        return CodeObject(self.code.data)

    @cached_property
    def _metadata(self) -> dict[str, Metadata]:
        return {each[".name"]: each for each in self._image.kernels}

    @cached_property
    def _kernels(self) -> dict[str, Kernel]:
        return {each.mangled: each for each in read_kernels(self.code)}

    @cached_property
    def _graph(self) -> CallGraph[str]:
        graph = CallGraph[str]()
        for user, used in uses_in_code_object(self._image):
            graph.add(user, used)
        return graph

    def details(self, mangled: str) -> KernelDetails:
        is_kernel = self.functions[mangled]
        kernel = self._kernels[mangled] if is_kernel else named(self.code, mangled)
        details = KernelDetails(with_sources(self.code, [kernel])[0], (), {}, (), is_kernel)
        if self.code.kind != "code-object":
            return details
        calls = self._names(self._graph.uses.get(mangled, ()), kernels=False)
        further = self._names(self._graph.reached_from([mangled]), kernels=False)
        details = details._replace(calls=calls, reaches=tuple(n for n in further if n not in (kernel.name, *calls)))
        if is_kernel:
            return self._with_limits(details)
        kernel = details.kernel._replace(size=self._image.functions[mangled].size)
        return details._replace(kernel=kernel, reached_by=self._names(self._graph.reaching([mangled]), kernels=True))

    def _names(self, symbols: Iterable[str], kernels: bool) -> tuple[str, ...]:
        """Those of the symbols that are kernels, or else those that are device functions."""
        return tuple(dict.fromkeys(demangle(each) for each in symbols if self.functions.get(each) is kernels))

    def _with_limits(self, details: KernelDetails) -> KernelDetails:
        metadata = self._metadata[details.kernel.mangled]
        arguments = tuple(_arguments(metadata))
        needs_hostcall = any(each.kind == "hidden_hostcall_buffer" for each in arguments)
        details = details._replace(arguments=arguments, needs_hostcall=needs_hostcall)
        if occupancy := occupancy_of(details.kernel, self._image):
            simds = SIMDS if metadata.get(".workgroup_processor_mode", True) else SIMDS // 2  # -mcumode
            advice = tuple(advise(details.kernel, occupancy, simds))
            return details._replace(occupancy_bounds=occupancy.bounds, limited_by=occupancy.limited_by, advice=advice)
        return details

    def with_instructions(self, details: KernelDetails, llvm: Llvm, listed: bool) -> KernelDetails:
        kernel, functions = details.kernel, self._image.functions
        if kernel.mangled not in functions:  # `check` reports that
            return details
        processor = self._image.target.processor if self._image.target else ""

        def count(listing: Listing, kernel_has_scratch: bool | None) -> InstructionCounts:
            return count_instructions(listing.instructions, processor, kernel_has_scratch, listing.callees)

        disassembler = Disassembler(self.code, self._image, llvm)
        own = disassembler.listing(functions[kernel.mangled], with_sources=listed)
        reached = [functions[each] for each in self._graph.reached_from([kernel.mangled]) if each in functions]
        callees = disassembler.listings([each for each in reached if each.value != reached[0].value])
        callee_counts = [count(each, None) for each in callees]
        return details._replace(
            counts=count(own, bool(kernel.scratch or kernel.dynamic_stack) if details.is_kernel else None),
            callee_counts=added(callee_counts) if callee_counts else None,
            instructions=tuple(own.readable()) if listed else (),
        )


def _arguments(metadata: Metadata) -> Iterator[Argument]:
    def number(value: object) -> int | None:
        return value if isinstance(value, int) else None

    listed = metadata.get(".args")
    if not isinstance(listed, list):
        return
    for each in listed:
        if isinstance(each, dict):
            kind, name = str(each.get(".value_kind", "")), str(each.get(".name", ""))
            yield Argument(number(each.get(".offset")), number(each.get(".size")), kind, name)
