"""Tells whether a pass's preprocessed text shows all that its front end does, so that two can be compared."""

import re

from hipcc_py.bundler.base.binary import encode

_ASKS_FOR_PROCESSOR = (b"__builtin_amdgcn_processor_is", b"__builtin_amdgcn_is_invocable")  # clang answers these itself
# The preprocessor prints `#pragma unroll N` as it stands, and the parser expands N. These have nothing to expand.
_PLAIN_PRAGMAS = (
    rb"(GCC|clang) (diagnostic|visibility|force_cuda_host_device) .*",
    rb"(GCC )?(no)?unroll[ (\d)]*",
    rb"clang (fp|loop)( \w+ ?\((on|off|fast|enable|disable|full|\d+)\))+",
    rb"pack ?\((push|pop)?[, \d]*\)",
)


def stands_for_any_processor(text: bytes, processor: str) -> bool:
    """If so, a processor with the same text and features gets the same IR."""
    if any(word in text for word in (encode(processor), *_ASKS_FOR_PROCESSOR)):
        return False
    return all(re.fullmatch(b"|".join(_PLAIN_PRAGMAS), each) for each in set(re.findall(rb"#pragma (.*)", text)))


def reworded(stderr: bytes, old: str, new: str) -> bytes | None:
    """One processor's diagnostics as another's with the same tokens, or None if that is not certain."""
    stderr = stderr.replace(encode(f" when compiling for {old}."), encode(f" when compiling for {new}."))
    # Equal tokens may come from macros that are defined on other lines.
    return None if encode(old) in stderr or b"expanded from " in stderr else stderr
