"""Recognises the options of LLVM under which generated code may be cached."""

import re

PLAIN_OPTION = r"-(?!.*(file|remark|print|debug|stats|time|dump|dir|path|profile|load|save|list))[\w-]+(=[\w,.+-]*)?"


def is_plain_llvm_option(option: str) -> bool:
    """Whether it neither reads nor writes other files, and says nothing."""
    return re.fullmatch(PLAIN_OPTION, option) is not None
