"""Finds the differences between two builds, by target and name. Order, packaging and unit hashes do not count."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from typing import Literal, NamedTuple

from hipcc_py.bundler.base.binary import encode
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import reading
from hipcc_py.bundler.base.symbol_names import is_build_mark, stable_name
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.code_object.fingerprints import fingerprint_of, fingerprints
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.files.device_code import DeviceCode, StrPath, iter_device_code
from hipcc_py.bundler.gpu.targets import target_order
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.definitions import read_definitions
from hipcc_py.bundler.tools.llvm import Llvm

from .call_graph import CallGraph, globals_in_ir, uses_in_code_object
from .kernels import read_kernels
from .listing import Disassembler, ListingLine, require_machine_code
from .listing_diff import diff_listings
from .names import AmbiguousName, Fit, fit, is_ambiguous, not_found

Subject = Literal["target", "kernel", "function", "variable", "payload"]

_MEASURES = (
    "size vgprs agprs sgprs vgpr_spills sgpr_spills lds scratch wavefront_size max_workgroup_size occupancy".split()
)


class Difference(NamedTuple):
    change: Literal["added", "removed", "changed"]
    target: str
    subject: Subject  # a payload is an entry that is neither a code object nor bitcode
    name: str  # demangled; "" for a whole target or payload
    mangled: str  # without the unit's hash
    code_changed: bool
    measures: dict[str, tuple[int | None, int | None]]  # the fields of `Kernel` that changed: old and new
    kernels: tuple[str, ...] = ()  # those that reach a function or variable
    instructions: tuple[str, ...] = ()  # the hunks of a unified diff

    @property
    def is_worse(self) -> bool:
        """Whether a kernel or a target is gone, occupancy has fallen, or spills or scratch have grown."""
        growth = {name: (new or 0) - (old or 0) for name, (old, new) in self.measures.items()}
        has_grown = any(growth.get(name, 0) > 0 for name in ("vgpr_spills", "sgpr_spills", "scratch"))
        return self.subject in ("kernel", "target") and (
            self.change == "removed" or has_grown or growth.get("occupancy", 0) < 0
        )


class Source(NamedTuple):
    name: str
    pieces: Callable[[], Iterable[DeviceCode]]  # called again for instructions, so that no build is kept in memory


def compare(
    old: StrPath,
    new: StrPath,
    *,
    kernel: str | None = None,
    disassemble: bool = False,
    llvm_bin: StrPath | None = None,
) -> list[Difference]:
    """How the device code at or under `new` differs from that at `old`.

    `kernel` narrows that to one kernel or function, and what it reaches. `disassemble` adds the instructions that
    changed. `llvm_bin` is searched first for llvm-objdump and llvm-dis.
    """
    before = Source(os.fspath(old), lambda: iter_device_code(old))
    after = Source(os.fspath(new), lambda: iter_device_code(new))
    with Llvm.in_folder(llvm_bin) as llvm:
        return compare_sources(before, after, llvm, kernel, disassemble)


def compare_sources(old: Source, new: Source, llvm: Llvm, kernel: str | None, disassemble: bool) -> list[Difference]:
    before, after = _Build(old, llvm), _Build(new, llvm)
    if kernel is not None:
        _narrow(before, after, kernel)
    changes: list[_Comparison] = []
    for target in sorted(before.targets | after.targets, key=target_order):
        if target in before.targets and target in after.targets:
            changes += _changes(target, before, after, is_narrowed=kernel is not None)
        else:
            change: Literal["added", "removed"] = "added" if target in after.targets else "removed"
            changes.append(_Comparison(Difference(change, target, "target", "", "", False, {})))
    return _with_instructions(changes, before, after) if disassemble else [each.difference for each in changes]


class _Version(NamedTuple):
    digest: bytes
    measures: tuple[int | None, ...]


class _Occurrence(NamedTuple):
    piece: int | None  # its number; None stands for whichever module defines the symbol
    symbol: str


class _Comparison(NamedTuple):
    difference: Difference
    code: tuple[_Occurrence, _Occurrence] | None = None  # the old and new function whose instructions show it


# By subject and name. Several units may each have their own version of one name, or the same one.
_Contents = dict[tuple[Subject, str], dict[_Version, list[_Occurrence]]]


class _Build:
    def __init__(self, source: Source, llvm: Llvm) -> None:
        self.source, self._llvm = source, llvm
        self.targets: dict[str, _Contents] = {}
        self._graphs: dict[str, CallGraph[_Occurrence]] = {}
        self._kernels: set[_Occurrence] = set()
        for number, code in enumerate(source.pieces()):
            self._read(number, code)

    def _read(self, number: int, code: DeviceCode) -> None:
        contents = self.targets.setdefault(code.target, {})
        graph = self._graphs.setdefault(code.target, CallGraph())
        kernels = {each.mangled: tuple(getattr(each, name) for name in _MEASURES) for each in read_kernels(code)}
        self._kernels.update(_Occurrence(number, name) for name in kernels)
        with reading(code.where):
            versions: Iterable[tuple[Subject, str, _Version]]
            if code.kind == "code-object":
                versions = _code_object_versions(CodeObject(code.data), kernels, number, graph)
            elif code.kind == "bitcode":
                versions = _bitcode_versions(code.data, self._llvm.ir(code.data, code.where), number, graph)
            else:
                versions = [("payload", "", _Version(fingerprint_of(code.data), (len(code.data),)))]
            for subject, name, version in versions:
                known = contents.setdefault((subject, stable_name(name)), {})
                known.setdefault(version, []).append(_Occurrence(number, name))

    def kernels_reaching(self, target: str, definitions: Iterable[_Occurrence]) -> set[str]:
        return {demangle(each.symbol) for each in self._graphs[target].reaching(definitions) if each in self._kernels}

    def fits(self, wanted: str) -> dict[tuple[Subject, str], Fit]:
        keys = {key for contents in self.targets.values() for key in contents if key[0] in ("kernel", "function")}
        return {(subject, name): fit(wanted, name, subject == "kernel") for subject, name in keys}

    def keep_only(self, keys: list[tuple[Subject, str]]) -> None:
        """These functions, and what they reach."""
        for target, contents in self.targets.items():
            roots = [each for key in keys for definitions in contents.get(key, {}).values() for each in definitions]
            reached = set(self._graphs[target].reached_from(roots))
            for key, versions in contents.items():
                if key[0] == "payload":  # such as SPIR-V: the function may be what has changed in it
                    continue
                kept = {version: [each for each in own if each in reached] for version, own in versions.items()}
                contents[key] = {version: own for version, own in kept.items() if own}

    def listings(self, definitions: Iterable[_Occurrence]) -> dict[_Occurrence, list[ListingLine]]:
        by_piece: dict[int | None, set[_Occurrence]] = {}
        for each in definitions:
            by_piece.setdefault(each.piece, set()).add(each)
        found: dict[_Occurrence, list[ListingLine]] = {}
        if not by_piece:
            return found
        for number, code in enumerate(self.source.pieces()):
            if number in by_piece:
                require_machine_code(code)
                with reading(code.where):
                    image = CodeObject(code.data)
                    disassembler = Disassembler(code, image, self._llvm)
                    for each in by_piece[number]:
                        function = image.functions.get(each.symbol)
                        found[each] = disassembler.listing(function).comparable() if function else []
        return found


def _narrow(before: _Build, after: _Build, wanted: str) -> None:
    """A name need only be unambiguous within each build, as a kernel's parameters may have changed."""
    fits = {build: build.fits(stable_name(wanted)) for build in (before, after)}
    best = max((quality for each in fits.values() for quality in each.values()), default=Fit.NONE)
    if best == Fit.NONE:
        raise not_found(f"{before.source.name} and {after.source.name}", wanted)
    for build, qualities in fits.items():
        keys = [key for key, quality in qualities.items() if quality == best]
        if is_ambiguous(best, names := {demangle(name) for _, name in keys}):
            raise AmbiguousName(build.source.name, wanted, names)
        build.keep_only(keys)


def _changes(target: str, before: _Build, after: _Build, is_narrowed: bool) -> list[_Comparison]:
    old, new = before.targets[target], after.targets[target]
    changes: list[_Comparison] = []
    lone_kernels: dict[str, list[tuple[int, _Occurrence]]] = {"removed": [], "added": []}
    for subject, mangled in sorted(old | new, key=lambda key: (key[0] != "kernel", key)):
        olds, news = old.get((subject, mangled), {}), new.get((subject, mangled), {})
        gone, come = sorted(olds.keys() - news, key=_by_size), sorted(news.keys() - olds, key=_by_size)
        for first, second in zip_longest(gone, come):
            difference = _difference(target, subject, mangled, first, second)
            firsts, seconds = olds.get(first, []), news.get(second, [])
            if subject != "kernel":
                kernels = before.kernels_reaching(target, firsts) | after.kernels_reaching(target, seconds)
                difference = difference._replace(kernels=tuple(sorted(kernels)))
            elif difference.change != "changed":
                lone_kernels[difference.change].append((len(changes), (firsts or seconds)[0]))
            has_new_code = difference.code_changed and subject in ("kernel", "function")
            changes.append(_Comparison(difference, (firsts[0], seconds[0]) if has_new_code else None))
    if is_narrowed and len(lone_kernels["removed"]) == len(lone_kernels["added"]) == 1:
        # The kernel that was asked for has new parameters, and so a new symbol.
        (_, removed), (number, added) = lone_kernels["removed"][0], lone_kernels["added"][0]
        changes[number] = changes[number]._replace(code=(removed, added))
    return changes


def _difference(target: str, subject: Subject, mangled: str, old: _Version | None, new: _Version | None) -> Difference:
    if not (old and new):
        return Difference("added" if new else "removed", target, subject, demangle(mangled), mangled, False, {})
    pairs = zip(_MEASURES, zip_longest(old.measures, new.measures), strict=False)
    measures = {name: pair for name, pair in pairs if pair[0] != pair[1]}
    return Difference("changed", target, subject, demangle(mangled), mangled, old.digest != new.digest, measures)


def _by_size(version: _Version) -> tuple[list[int], bytes]:
    return [value or 0 for value in version.measures], version.digest


def _with_instructions(changes: list[_Comparison], before: _Build, after: _Build) -> list[Difference]:
    old = before.listings(each.code[0] for each in changes if each.code)
    new = after.listings(each.code[1] for each in changes if each.code)
    return [
        difference._replace(instructions=tuple(diff_listings(old[code[0]], new[code[1]]))) if code else difference
        for difference, code in changes
    ]


def _code_object_versions(
    image: CodeObject, kernels: dict[str, tuple[int | None, ...]], piece: int, graph: CallGraph[_Occurrence]
) -> Iterator[tuple[Subject, str, _Version]]:
    """`kernels` has the measures of each. What uses what is added to `graph`."""
    for user, used in uses_in_code_object(image):
        graph.add(_Occurrence(piece, user), _Occurrence(piece, used))
    digests = {}
    for symbol, fingerprint in fingerprints(image):
        if symbol.name in kernels:
            digests[symbol.name] = fingerprint
        else:
            subject: Subject = "variable" if symbol.type == elf.STT_OBJECT else "function"
            yield subject, symbol.name, _Version(fingerprint, (symbol.size,))
    for name, measures in kernels.items():
        yield "kernel", name, _Version(digests.get(name, b""), measures)


def _bitcode_versions(
    data: memoryview, text: str, piece: int, graph: CallGraph[_Occurrence]
) -> Iterator[tuple[Subject, str, _Version]]:
    module, definitions = bitcode.read_module(data), read_definitions(text)
    exported = {each.name: each.kind for each in module.symbols if each.defined}
    own = {stable_name(name): name for name in exported | definitions}  # bodies have the stable names
    kernels = set(module.kernels)
    for name in exported | definitions:
        if is_build_mark(name):
            continue
        body = definitions[name].body if name in definitions else ""
        for used in globals_in_ir(body):
            graph.add(
                _Occurrence(piece, name), _Occurrence(piece, own[used]) if used in own else _Occurrence(None, used)
            )
        if name in exported:
            graph.add(_Occurrence(None, name), _Occurrence(piece, name))
        is_function = body.startswith("(") or exported.get(name) == "function"
        subject: Subject = "function" if is_function else "variable"
        yield "kernel" if name in kernels else subject, name, _Version(fingerprint_of(encode(body)), ())
