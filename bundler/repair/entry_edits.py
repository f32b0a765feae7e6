"""Plans the edits that the entries of one bundle need: which go, which are mended, and which are converted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from hipcc_py.bundler.base.binary import release_pages
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.check.requirements import CODE_OBJECT_SINCE, NEVER, SPIRV_SINCE
from hipcc_py.bundler.code_object.code_object import OSABI_AMDGPU_HSA, CodeObject
from hipcc_py.bundler.code_object.notes import noted_target
from hipcc_py.bundler.files.place import payload_kind
from hipcc_py.bundler.gpu.matching import SPIRV, choose, serves, states
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.releases import Release
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE, TargetId
from hipcc_py.bundler.offload.bundle import DEVICE_KINDS, Entry, entry_id

from .edits import Drop, EntryEdit, Rename, RestoreSymbols, SetHeader, Specialise, StripDebug, WriteNote, label
from .identity import RELINK, Identity, identify
from .options import RepairError, RepairOptions, release_name

_LAST_WITHOUT_GENERIC = 5  # version 6 is this one and generic targets, so other code needs only a new number


class _Slot(NamedTuple):
    number: int
    entry: Entry
    target: TargetId | None  # what the code is really for
    identity: Identity | None = None  # of a finished code object
    trouble: str = ""  # why it cannot be mended, which matters only if it is kept


class EntryPlan(NamedTuple):
    edits: list[EntryEdit]
    served: set[TargetId]  # those of `keep` that the bundle has code for


def plan_entries(entries: Sequence[Entry], is_final: bool, options: RepairOptions) -> EntryPlan:
    slots = [
        _examine(number, entry, is_final)
        for number, entry in enumerate(entries)
        if entry.kind != "host" and (is_final or entry.kind in DEVICE_KINDS)
    ]
    kept, served = _select(slots, options.keep)
    edits: list[EntryEdit] = [Drop(each.number, label(each.entry)) for each in slots if each.number not in kept]
    slots = [each for each in slots if each.number in kept]
    if not is_final:  # the link that is still to come writes the labels, and meets the runtime
        return EntryPlan(edits, served)
    _refuse_collisions(slots)
    remaining = len(slots)
    for slot in slots:
        with _naming(slot.entry):
            own = list(_edits_for(slot, slots, options))
        if any(isinstance(edit, Drop) for edit in own):
            remaining -= 1
        edits += own
    if slots and not remaining and options.rocm:
        has = ", ".join(label(each.entry) for each in slots)
        raise RepairError(f"{release_name(options.rocm)} knows none of its targets ({has}). Name a newer release.")
    return EntryPlan(edits, served)


def _examine(number: int, entry: Entry, is_final: bool) -> _Slot:
    slot = _Slot(number, entry, entry.target)
    if not is_final or payload_kind(entry.payload) != "code-object":
        return slot
    try:
        code = CodeObject(entry.payload)
        if not code.mach and not code.metadata:
            raise RepairError(
                f"the code object is empty: its kernels are lost, and no label brings them back. {RELINK}"
            )
        identity = identify(entry, code)
        return slot._replace(target=identity.target or slot.target, identity=identity)
    except (RepairError, FormatError) as error:
        return slot._replace(trouble=str(error) + ("" if isinstance(error, RepairError) else f". {RELINK}"))
    finally:
        release_pages(entry.payload)


def _select(slots: Sequence[_Slot], keep: Sequence[TargetId]) -> tuple[set[int], set[TargetId]]:
    """The entries that the runtime would pick for the GPUs to keep, and which of those GPUs get one."""
    if not keep or not slots:
        return {slot.number for slot in slots}, set()
    # Of two entries that hold code for one target, the one that says so is the one that has been loading.
    in_order = sorted(slots, key=lambda slot: slot.target != slot.entry.target)
    numbers = {slot.target: slot.number for slot in reversed(in_order) if slot.target}
    targets = sorted(numbers, key=numbers.__getitem__)
    chosen = {gpu: {choose(targets, state) for state in states(gpu)} - {None} for gpu in keep}
    if not any(chosen.values()):
        has = ", ".join(str(slot.target or label(slot.entry)) for slot in slots)
        cause = f"it has no code for {', '.join(map(str, keep))}, only for {has}"
        raise RepairError(f"{cause}. Keep one of these; no label makes code run on another GPU or in another mode.")
    kept = {numbers[target] for each in chosen.values() for target in each if target}
    return kept, {gpu for gpu, each in chosen.items() if each}


def _refuse_collisions(slots: Sequence[_Slot]) -> None:
    first: dict[TargetId, _Slot] = {}
    for slot in slots:
        other = first.setdefault(slot.target, slot) if slot.target else slot
        if other.entry.target != slot.entry.target:
            both = f"the entries {label(other.entry)} and {label(slot.entry)} both hold code for {slot.target}"
            raise RepairError(
                f"{both}, so relabelling would be unsafe. Drop one with --keep {slot.target}, or build again."
            )


def _edits_for(slot: _Slot, slots: Sequence[_Slot], options: RepairOptions) -> Iterator[EntryEdit]:
    number, entry, target, identity, trouble = slot
    name, rocm = label(entry), options.rocm
    copies: tuple[TargetId, ...] = ()
    if rocm and target and _since(target) > rocm:
        copies = _members_to_serve(target, slots, options, rocm) if identity else ()
        if not copies:
            if any(serves([target], gpu) for gpu in options.keep):
                raise RepairError(f"{release_name(rocm)} does not know it. Name a newer release, or do not keep it.")
            yield Drop(number, name, f"which {release_name(rocm)} does not know")
            return
    if trouble:
        raise RepairError(trouble)
    if identity is None:
        return  # SPIR-V, or something that verification will name
    version = _version_for(identity.version, rocm)
    code = CodeObject(entry.payload)
    if options.strip_debug and any(section.is_debug for section in code.elf.sections):
        yield StripDebug(number, name)
    if not code.elf.symbols:
        yield RestoreSymbols(number, name)
    if copies:
        yield Specialise(number, name, copies, version)
    else:
        yield from _label_edits(slot, code, Identity(identity.target, version))
    release_pages(entry.payload)


def _label_edits(slot: _Slot, code: CodeObject, identity: Identity) -> Iterator[EntryEdit]:
    number, entry, name, (target, version) = slot.number, slot.entry, label(slot.entry), identity
    header = (code.target, code.version, code.elf.header.osabi)
    if target and version >= 4 and header != (target, version, OSABI_AMDGPU_HSA):
        yield SetHeader(number, name, target, version)
    if version >= 3 and not _has_sound_note(code, target if version >= 4 else code.target):
        if not code.metadata and any(symbol.name.endswith(".kd") for symbol in code.elf.symbols):
            raise RepairError(f"the metadata note is gone, and with it the arguments of its kernels. {RELINK}")
        yield WriteNote(number, name, len(code.metadata))
    # COMGR finds "hcc" entries in plain bundles alone.
    is_found = entry.id.startswith((f"hip-{GPU_TRIPLE}--", f"hipv4-{GPU_TRIPLE}--"))
    if target and (entry.target != target or not is_found):
        yield Rename(number, name, entry_id(target, version))


def _has_sound_note(code: CodeObject, target: TargetId | None) -> bool:
    if len(code.metadata) != 1 or "amdhsa.version" not in code.metadata[0]:
        return False
    return target is None or "amdhsa.target" not in code.metadata[0] or noted_target(code.metadata[0]) == target


def _version_for(version: int, rocm: Release | None) -> int:
    if rocm is None or CODE_OBJECT_SINCE.get(version, NEVER) <= rocm:
        return version
    if version == _LAST_WITHOUT_GENERIC + 1 and CODE_OBJECT_SINCE[_LAST_WITHOUT_GENERIC] <= rocm:
        return _LAST_WITHOUT_GENERIC
    best = max((each for each, since in CODE_OBJECT_SINCE.items() if since <= rocm), default=2)
    raise RepairError(
        f"{release_name(rocm)} cannot load code object version {version}, and relabelling it would be unsafe: "
        f"its kernels expect other hidden arguments. Compile it with -mcode-object-version={best}."
    )


def _since(target: TargetId) -> Release:
    if target == SPIRV:
        return SPIRV_SINCE
    return PROCESSORS[target.processor].since if target.processor in PROCESSORS else (0, 0)


def _members_to_serve(
    generic: TargetId, slots: Sequence[_Slot], options: RepairOptions, rocm: Release
) -> tuple[TargetId, ...]:
    """The processors of a generic target that this release knows, and that have no code of their own."""
    own = [slot.target for slot in slots if slot.target and slot.target != SPIRV and slot.target != generic]
    named = {gpu.processor for gpu in options.keep}
    known = PROCESSORS.get(generic.processor)
    members = sorted([*known.members, *known.unserved]) if known else []
    wanted = (name for name in members if not named or named & {name, generic.processor})
    copies = (generic._replace(processor=name) for name in wanted if PROCESSORS[name].since <= rocm)
    return tuple(copy for copy in copies if not any(each.covers(copy) for each in own))


@contextmanager
def _naming(entry: Entry) -> Iterator[None]:
    try:
        yield
    except (RepairError, FormatError) as error:
        raise type(error)(f"{label(entry)}: {error}") from None
