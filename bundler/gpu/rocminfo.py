"""Reads the GPUs in the output of `rocminfo`, as people paste it: quoted, coloured, reflowed, cut short or in UTF-16.

An agent's `Name:` is its processor. Its ISA names, if the paste reaches that far, add the modes that it runs in.
"""

import re

from hipcc_py.bundler.base.errors import FormatError

from .processors import PROCESSORS
from .targets import FEATURES, TargetId

MAX_SIZE = 16 << 20

# Colours, also with the escape character spelt out or lost.
_COLOUR = re.compile(r"(?:\x1b|\^\[|\\033|\\e|\\x1b|\\u001b|\u241b|\ufffd)?\[[0-9;]{0,20}[mK]")
_MENTION = re.compile(
    r"(?:(?P<isa>amdgcn-amd-amdhsa[-\u2013\u2014]{1,2})|Name\W{1,80}?|(?P<agent>\bAgent\W{1,8}\d))"
    r"(?(agent)|(?P<processor>gfx[0-9a-f]{3,5})(?![\w-])(?P<modes>(?:[:+](?:sram-?ecc|xnack)(?:[+-](?!sram|xnack))?)*))"
)


def plain_text(pasted: bytes) -> str:
    """What was copied from a terminal, on one line and without colours or Markdown's escapes."""
    # All that matters is ASCII, which UTF-16 and UTF-32 only pad with zeros.
    text = _COLOUR.sub("", pasted.replace(b"\0", b"").decode("utf-8", "replace"))
    return re.sub(r"\\(?=[-+:_*])", "", re.sub(r"\s+", " ", text.replace("&nbsp;", " ")))


def read_gpus(pasted: bytes) -> list[TargetId]:
    """Each kind of GPU listed, once, in order. A mode that the text does not give is left as "any"."""
    if len(pasted) > MAX_SIZE:
        raise FormatError(f"it is larger than {MAX_SIZE} bytes, so it is not the output of rocminfo")
    text = plain_text(pasted)
    gpus: list[TargetId] = []
    named = ""  # the processor of the agent in hand, until its ISA is found
    for mention in _MENTION.finditer(text):
        if mention["agent"]:
            named = ""
            continue
        gpu = _target(mention["processor"], mention["modes"])
        if gpu.processor == "gfx000" or (
            gpu.processor not in PROCESSORS and named.startswith(gpu.processor) and named != gpu.processor
        ):
            continue  # the CPU, or an ISA name that is cut short
        if mention["isa"] and named == gpu.processor:
            gpus.pop()
        gpus.append(gpu)
        named = "" if mention["isa"] else gpu.processor
    if not gpus:
        cause = "the GPU driver was not loaded when it was made" if "NOT loaded" in text else "it lists no GPU"
        raise FormatError(f"{cause}; give the whole output of rocminfo, or name the GPU with --gpu")
    # A summary, or an agent that is cut short, may name again a GPU whose modes are known.
    exact = {gpu.processor for gpu in gpus if gpu.modes}
    return list(dict.fromkeys(gpu for gpu in gpus if gpu.modes or gpu.processor not in exact))


def _target(processor: str, suffix: str) -> TargetId:
    features = PROCESSORS[processor].features if processor in PROCESSORS else FEATURES
    suffix = suffix.replace("sram-ecc", "sramecc")
    if suffix.startswith("+"):  # before ROCm 4.1: gfx906+xnack+sram-ecc, where a feature left out is off
        return TargetId(processor, **{feature: "+" if feature in suffix else "-" for feature in features})
    modes = dict(re.findall(r":(\w+)([+-])", suffix))
    return TargetId(processor, **{feature: modes.get(feature, "") for feature in features})
