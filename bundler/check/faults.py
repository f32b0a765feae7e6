"""Finds what keeps a bundle from loading in any runtime."""

from collections.abc import Iterator

from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.code_object.code_object import OSABI_AMDGPU_HSA, CodeObject
from hipcc_py.bundler.code_object.layout import layout_fault
from hipcc_py.bundler.code_object.notes import noted_target
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE
from hipcc_py.bundler.host.wrappers import KPACK_MAGIC, Wrapper
from hipcc_py.bundler.offload.bundle import DEVICE_KINDS, VISIBLE_TABLE_SIZE, Bundle, Entry, is_bundle

from .findings import Finding, finding


def bundle_faults(bundle: Bundle) -> Iterator[Finding]:
    if all(entry.kind == "host" for entry in bundle.entries):
        yield finding("empty", "the bundle holds no device code")
    if bundle.table_size > VISIBLE_TABLE_SIZE and not bundle.compressed:
        count = len(bundle.entries)
        yield finding(
            "long-table", f"its {count} entries pass the {VISIBLE_TABLE_SIZE} bytes that the runtime searches"
        )


def payload_fault(kind: str) -> Finding:
    """For an entry of a fat binary that holds no code object."""
    if kind == "empty":
        return finding("empty", "the entry is empty")
    if kind == "bitcode":
        return finding("unlinked", "the entry holds LLVM bitcode, which the runtime does not load")
    return finding("damaged", "the entry holds no AMD GPU code object")


def code_object_faults(entry: Entry, code: CodeObject) -> Iterator[Finding]:
    """Everything wrong with one entry of a fat binary, whichever GPU and runtime it meets. A cut raises an error."""
    code.elf.require_whole()
    if code.is_empty:
        yield finding("empty", "the code object names no processor, so COMGR cannot get its ISA name")
        return
    if code.elf.header.type != elf.ET_DYN or code.elf.header.osabi != OSABI_AMDGPU_HSA:
        yield finding("unlinked", "the code object is not a linked HSA executable")
        return
    if cause := layout_fault(code):
        yield finding("damaged", f"in the code object, {cause}")
    yield from _label_faults(entry, code)
    yield from _metadata_faults(code)
    yield from _symbol_faults(code)


def _label_faults(entry: Entry, code: CodeObject) -> Iterator[Finding]:
    label, header = entry.target, code.target
    if label is None or not entry.id.startswith(tuple(f"{kind}-{GPU_TRIPLE}--" for kind in DEVICE_KINDS)):
        yield finding("mislabelled", f"the runtime does not recognise the entry ID '{printable(entry.id)}'")
    if header is None:
        if label and label.processor in PROCESSORS:
            yield finding("mislabelled", f"the entry says {label}, but the header names processor {code.mach:#x}")
        return
    # Before version 4 a header cannot say "any".
    if label and not (label == header if code.version >= 4 else label.covers(header)):
        yield finding("mislabelled", f"the entry says {label}, but the header says {header}")
    others = (note for note in code.metadata if "amdhsa.target" in note and noted_target(note) != header)
    for stated in sorted({note["amdhsa.target"] for note in others}):
        yield finding("mislabelled", f"the note says {printable(stated)}, but the header says {header}")


def _metadata_faults(code: CodeObject) -> Iterator[Finding]:
    if code.version < 3:
        if not code.notes:
            yield finding("no-metadata", "the code object has none of the notes that version 2 needs")
    elif not code.metadata or "amdhsa.version" not in code.metadata[0]:
        yield finding("no-metadata", "the code object has no metadata note")
    elif lost := sum(len(note.get("amdhsa.kernels", ())) for note in code.metadata) - len(code.kernels):
        yield finding("dropped-notes", f"COMGR cannot merge its {len(code.metadata)} notes, and drops {lost} kernel(s)")


def _symbol_faults(code: CodeObject) -> Iterator[Finding]:
    if not code.elf.symbols:
        yield finding("stripped", "the code object has no symbol table, which the loader needs")
        return
    for kernel in code.kernels:
        if kernel[".symbol"] not in code.exported:
            yield finding("no-descriptor", f"kernel {demangle(kernel['.name'])} has no descriptor")
    for name in code.undefined:
        yield finding("undefined", f"device symbol {demangle(name)} is undefined")


def wrapper_fault(wrapper: Wrapper, data: memoryview) -> Finding | None:
    """Why a wrapper of the linked file `data` would hand the runtime no fat binary."""
    name = f"the wrapper at {wrapper.address:#x}"
    if not wrapper.is_valid:
        return finding("damaged", f"the runtime refuses {name}: wrong magic or version")
    if wrapper.pointer.address is None:
        symbol = printable(wrapper.pointer.symbol)
        return finding("unlinked", f"its -fgpu-rdc code was never device-linked: {symbol} is undefined")
    found = data[:0] if wrapper.bundle_offset is None else data[wrapper.bundle_offset :]
    if not (is_bundle(found) or elf.is_elf(found) or (found and wrapper.magic == KPACK_MAGIC)):
        return finding("damaged", f"{name} points to no bundle in the file")
    return None
