"""Reads entry IDs of any offload kind, as clang-offload-bundler does: `<kind>-<triple>[-<target ID>]`.

Each version spells the triple differently: with or without its fourth field, and with or without a dash after it.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from hipcc_py.bundler.base.errors import TargetError, printable

from .bundle import DEVICE_KINDS

KINDS = ("host", "hip", "hipv4", "hcc", "openmp", "cuda", "sycl")
_ID = re.compile(
    r"(?P<kind>\w+)-(?P<triple>[^:]+?)"
    r"(?:-(?P<processor>(?:gfx|sm_|amdgcnspirv|generic)[\w-]*)(?P<features>(?::[\w-]+[+-])*))?"
)
_MAX_LENGTH = 1024


class EntryId(NamedTuple):
    kind: str
    triple: str  # without an environment that is empty or "unknown"
    processor: str
    features: frozenset[str]  # such as "xnack+"

    def serves(self, wanted: "EntryId", openmp_is_hip: bool = False) -> bool:
        """Whether code under this ID will do where `wanted` is asked for."""
        alike = {*DEVICE_KINDS, *(["openmp"] if openmp_is_hip else [])}
        same_kind = self.kind == wanted.kind or {self.kind, wanted.kind} <= alike
        return same_kind and self[1:3] == wanted[1:3] and self.features <= wanted.features


def read_entry_id(text: str) -> EntryId | None:
    if len(text) > _MAX_LENGTH or (match := _ID.fullmatch(text)) is None:
        return None
    fields = match["triple"].rstrip("-").split("-")
    triple = "-".join(fields[:3] if fields[3:] == ["unknown"] else fields)
    features = frozenset((match["features"] or "").split(":")[1:])
    return EntryId(match["kind"], triple, match["processor"] or "", features)


def parse_entry_id(text: str) -> EntryId:
    parsed = read_entry_id(text)
    if parsed is None or parsed.kind not in KINDS or text.count("-") < 2 or not text.isprintable():
        cure = "write one like host-x86_64-unknown-linux-gnu or hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-"
        raise TargetError(f"invalid target '{printable(text[:200])}'; {cure}")
    return parsed


def stored_id(text: str) -> str:
    """The ID to write: as given, but without the environment "unknown", under which the runtime finds nothing."""
    return text.replace("-amdhsa-unknown-", "-amdhsa--", 1)


def conflict(ids: Iterable[EntryId]) -> str | None:
    """The first processor with a feature that some of its IDs name and others leave open."""
    named: dict[str, set[str]] = {}
    for each in ids:
        features = {feature[:-1] for feature in each.features}
        if each.processor and named.setdefault(each.processor, features) != features:
            return each.processor
    return None
