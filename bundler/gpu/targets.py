"""Reads target IDs, such as `gfx90a:sramecc+:xnack-`.

A target ID is a processor and up to two modes. Each mode is on (+), off (-) or, when left out, "any".
A GPU is always in one mode or the other; code built for "any" runs in both.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from hipcc_py.bundler.base.errors import TargetError, printable

from .processors import ALIASES, PROCESSORS

FEATURES = ("sramecc", "xnack")
GPU_TRIPLE = "amdgcn-amd-amdhsa"
# Clang 24 spells the processor in the triple, as in amdgpu9.0a-amd-amdhsa. Clang 15 leaves the environment out.
_BEFORE_TARGET_ID = re.compile(r"-(?:amdgcn|amdgpu[\w.]{0,16})-amd-amdhsa-(?:unknown)?-?")


class TargetId(NamedTuple):
    """A processor and its modes: "+", "-", or "" for any. IDs sort as clang sorts them."""

    processor: str
    sramecc: str = ""
    xnack: str = ""

    def __str__(self) -> str:
        return self.processor + "".join(f":{feature}{mode}" for feature, mode in self.modes.items())

    @property
    def modes(self) -> dict[str, str]:
        """The features that are pinned down, in canonical order."""
        return {feature: mode for feature, mode in zip(FEATURES, self[1:], strict=True) if mode}

    def covers(self, other: "TargetId") -> bool:
        """Whether code for this target runs wherever code for `other` does."""
        return (
            self.processor == other.processor
            and self.sramecc in ("", other.sramecc)
            and self.xnack in ("", other.xnack)
        )

    def refinements(self) -> list["TargetId"]:
        """This ID and every narrower one."""
        features: tuple[str, ...] = FEATURES if self.processor.startswith("gfx") else ()
        if known := PROCESSORS.get(self.processor):
            features = known.features
        sramecc, xnack = (
            ["", "+", "-"] if not mode and feature in features else [mode]
            for feature, mode in zip(FEATURES, self[1:], strict=True)
        )
        return [TargetId(self.processor, first, second) for first in sramecc for second in xnack]


def parse_target(text: str) -> TargetId:
    """Read a target ID. An unknown processor passes, as it may be newer than our table."""
    if isinstance(result := _target_or_fault(text), str):
        raise _invalid(text, result)
    return result


def read_target_id(text: str) -> TargetId | None:
    """For an ID from a file: None if it is malformed, with no time spent on a suggestion."""
    return None if isinstance(result := _target_or_fault(text), str) else result


@lru_cache(maxsize=256)  # every bundle repeats them
def _target_or_fault(text: str) -> TargetId | str:
    processor, *features = text.split(":")
    if not re.fullmatch(r"[a-z][a-z0-9-]*", processor):
        return f"'{printable(processor)}' is no processor"
    processor = ALIASES.get(processor, processor)
    modes: dict[str, str] = {}
    for feature in features:
        name, mode = feature[:-1], feature[-1:]
        if name not in FEATURES or mode not in ("+", "-"):
            return f"'{printable(feature)}' is none of sramecc+, sramecc-, xnack+ and xnack-"
        if name in modes:
            return f"it names {name} twice"
        if processor in PROCESSORS and name not in PROCESSORS[processor].features:
            return f"{processor} has no {name} mode"
        modes[name] = mode
    return TargetId(processor, **modes)


@lru_cache(maxsize=256)
def target_in(text: str) -> TargetId | None:
    """The target ID that follows a dash and a GPU's triple."""
    match = _BEFORE_TARGET_ID.search(text)
    return read_target_id(text[match.end() :]) if match else None


def is_gpu_triple(triple: str) -> bool:
    return triple.startswith(("amdgcn", "amdgpu"))


def processor_in(triple: str) -> str | None:
    """The processor that a triple of clang 24 spells: amdgpu9.0a is gfx90a, and amdgpu9.4 is gfx9-4-generic."""
    if (match := re.match(r"amdgpu(\d{1,2})(?:\.(\d)([\da-f]?)(s?))?-", triple)) is None:
        return None
    major, minor, stepping, strict = match.groups()
    if stepping:
        return f"gfx{major}{minor}{stepping}" + ("-strict" if strict else "")
    return f"gfx{major}-{minor}-generic" if minor else f"gfx{major}-generic"


def target_order(target: str) -> tuple[int, str]:
    """A sort key for people: it puts gfx90a before gfx1030, and generic and foreign targets last."""
    processor = target.partition(":")[0]
    return (len(processor) if processor.isalnum() else 99, target)


def parse_gpu(text: str) -> TargetId:
    """Read the name of a GPU that a user gave, with or without rocminfo's prefix.

    One that we do not know passes only if it is spelt like a processor of some newer generation.
    """
    name = text.strip().removeprefix("amdgcn-amd-amdhsa--")
    gpu = parse_target(name)
    if gpu.processor not in PROCESSORS and not re.fullmatch(r"gfx(?:9[5-7]|1[1-9]\d)[0-9a-f]", gpu.processor):
        raise unknown_processor(name)
    return gpu


def unknown_processor(text: str) -> TargetError:
    """The error for a well-formed ID whose processor nobody knows."""
    return _invalid(text, f"'{printable(text.partition(':')[0])}' is no AMD GPU processor")


def _invalid(text: str, cause: str) -> TargetError:
    from .target_guessing import suggest_target

    suggestion = suggest_target(text)
    cure = f"did you mean '{suggestion}'?" if suggestion else "write one like gfx90a or gfx90a:sramecc+:xnack-"
    return TargetError(f"invalid target '{printable(text)}': {cause}; {cure}")
