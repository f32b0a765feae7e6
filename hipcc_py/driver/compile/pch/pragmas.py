"""Lists the pragmas that a precompiled header may hold. Clang saves the state of some, and forgets that of others."""

import os
import re

_SAFE = (
    # Their state is saved.
    rb"(GCC|clang) diagnostic .*",
    rb"clang force_cuda_host_device (begin|end)",
    rb"pack ?\(.*",
    rb"clang __set_pp_state \w+ \d+",  # only the preprocessor's output has it, for a macro
    # They concern one statement, or only speak.
    rb"(GCC )?((no)?unroll|ivdep)\b.*",
    rb"clang loop .*",
    rb"omp (atomic|barrier|critical|flush|for|master|parallel|simd|single)\b.*",
    rb"(GCC )?(message|warning)\b.*",
    # They are for other compilers and for editors.
    rb"(nv_\w+|hd_warning_disable|diag_\w+|region|endregion)\b.*",
)
_PRAGMA = rb"\n[ \t]*#pragma (.*)"
_LINE_MARKER = rb'\n# \d+ "(.*)"'


def first_unsafe(text: bytes, hips_headers: str) -> str:
    """`text` is preprocessed. "" if each of its pragmas is on the list."""
    depth = 0
    for match in re.finditer(_PRAGMA, text):
        pragma = match[1].strip()
        if pragma.startswith(b"GCC visibility "):  # its stack is not saved, so it must end up empty
            depth += 1 if b"push" in pragma else -1
        # HIP's own have it only inside functions. Elsewhere it may hold for the rest of the source.
        elif not (re.fullmatch(b"|".join(_SAFE), pragma) or _is_hips_own(pragma, text, match.start(), hips_headers)):
            return f"#pragma {os.fsdecode(pragma)}"
    return "#pragma GCC visibility" if depth else ""


def _is_hips_own(pragma: bytes, text: bytes, place: int, hips_headers: str) -> bool:
    marker = pragma.startswith(b"clang fp ") and re.compile(_LINE_MARKER).match(text, text.rfind(b"\n# ", 0, place))
    return bool(marker and os.path.realpath(os.fsdecode(marker[1])).startswith(f"{os.path.realpath(hips_headers)}/"))
