"""Finds the differences between two builds, by target and name. Order, packaging and unit hashes do not count."""

from collections.abc import Iterable, Iterator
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
from hipcc_py.bundler.llvm.definitions import Disassembler, read_definitions

from .kernels import Kernel, read_kernels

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

    @property
    def is_worse(self) -> bool:
        """Whether a kernel or a target is gone, occupancy has fallen, or spills or scratch have grown."""
        growth = {name: (new or 0) - (old or 0) for name, (old, new) in self.measures.items()}
        has_grown = any(growth.get(name, 0) > 0 for name in ("vgpr_spills", "sgpr_spills", "scratch"))
        return self.subject in ("kernel", "target") and (
            self.change == "removed" or has_grown or growth.get("occupancy", 0) < 0
        )


class _Version(NamedTuple):
    digest: bytes
    measures: tuple[int | None, ...]


# By target, then by subject and name. Several units may each have their own version of one name.
_Build = dict[str, dict[tuple[Subject, str], set[_Version]]]


def compare(old: StrPath, new: StrPath) -> list[Difference]:
    """How the device code at or under `new` differs from that at `old`. Bitcode is compared by its symbols alone."""
    return compare_code(iter_device_code(old), iter_device_code(new))


def compare_code(
    old: Iterable[DeviceCode], new: Iterable[DeviceCode], disassemble: Disassembler | None = None
) -> list[Difference]:
    before, after = _read_build(old, disassemble), _read_build(new, disassemble)
    differences = []
    for target in sorted(before | after, key=target_order):
        if target not in before or target not in after:
            differences.append(
                Difference("added" if target in after else "removed", target, "target", "", "", False, {})
            )
            continue
        for key in sorted(before[target] | after[target], key=lambda key: (key[0] != "kernel", key)):
            differences += _differences(target, *key, before[target].get(key, set()), after[target].get(key, set()))
    return differences


def _differences(
    target: str, subject: Subject, mangled: str, old: set[_Version], new: set[_Version]
) -> Iterator[Difference]:
    gone, come = sorted(old - new, key=_by_size), sorted(new - old, key=_by_size)
    for first, second in zip_longest(gone, come):
        difference = Difference("changed", target, subject, demangle(mangled), mangled, False, {})
        if first and second:
            pairs = zip(_MEASURES, zip_longest(first.measures, second.measures), strict=False)
            measures = {name: pair for name, pair in pairs if pair[0] != pair[1]}
            yield difference._replace(code_changed=first.digest != second.digest, measures=measures)
        else:
            yield difference._replace(change="added" if second else "removed")


def _by_size(version: _Version) -> tuple[list[int], bytes]:
    return [value or 0 for value in version.measures], version.digest


def _read_build(pieces: Iterable[DeviceCode], disassemble: Disassembler | None) -> _Build:
    build: _Build = {}
    for code in pieces:
        known = build.setdefault(code.target, {})
        kernels = {kernel.mangled: kernel for kernel in read_kernels(code)}
        with reading(code.where):
            for subject, name, version in _versions(code, kernels, disassemble):
                known.setdefault((subject, stable_name(name)), set()).add(version)
    return build


def _versions(
    code: DeviceCode, kernels: dict[str, Kernel], disassemble: Disassembler | None
) -> Iterator[tuple[Subject, str, _Version]]:
    if code.kind == "code-object":
        digests = {}
        for symbol, fingerprint in fingerprints(CodeObject(code.data)):
            if symbol.name in kernels:
                digests[symbol.name] = fingerprint
            else:
                subject: Subject = "variable" if symbol.type == elf.STT_OBJECT else "function"
                yield subject, symbol.name, _Version(fingerprint, (symbol.size,))
        for name, kernel in kernels.items():
            yield "kernel", name, _Version(digests.get(name, b""), tuple(getattr(kernel, each) for each in _MEASURES))
    elif code.kind == "bitcode":
        yield from _bitcode_versions(code, kernels, disassemble)
    else:
        yield "payload", "", _Version(fingerprint_of(code.data), (len(code.data),))


def _bitcode_versions(
    code: DeviceCode, kernels: dict[str, Kernel], disassemble: Disassembler | None
) -> Iterator[tuple[Subject, str, _Version]]:
    definitions = read_definitions((disassemble and disassemble(code.data)) or "")
    exported = {each.name: each.kind for each in bitcode.read_module(code.data).symbols if each.defined}
    for name in exported | definitions:
        body = definitions[name].body if name in definitions else ""
        is_function = body.startswith("(") or exported.get(name) == "function"
        if not is_build_mark(name):
            subject: Subject = "kernel" if name in kernels else "function" if is_function else "variable"
            yield subject, name, _Version(fingerprint_of(encode(body)), ())
