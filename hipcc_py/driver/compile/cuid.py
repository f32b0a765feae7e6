"""Derives a unit's cuid, which tells its static kernels, variables and fat binary from those of other units.

Clang hashes the source's path and every other argument. So do we, but without the targets and after
-ffile-prefix-map. One more GPU then changes no other pass, and another folder gives the same bytes.
"""

import os

from hipcc_py.driver.options.command_line import CommandLine, DriverArgument
from hipcc_py.driver.options.table import Role
from hipcc_py.linker.interface.cache_keys import key_of
from hipcc_py.toolchain.clang_traits import ClangTraits

_NOT_HASHED = (Role.TARGET, Role.NO_TARGET, Role.OURS, Role.INPUT)
_MAP = "-ffile-prefix-map="


def cuid_flags(source: DriverArgument, line: CommandLine, traits: ClangTraits) -> list[str]:
    """Empty if the user has a say in it."""
    if any(word.startswith(("-cuid=", "-fuse-cuid=")) for word in line.words):
        return []
    words = [os.path.realpath(source.value) if traits.hashes_real_path else source.value]
    words += (word for each in line.arguments if each.role not in _NOT_HASHED for word in each.words if word != "-v")
    for option in line.words:
        if option.startswith(_MAP):
            old, _, new = option.removeprefix(_MAP).partition("=")
            words = [word.replace(old, new) if os.path.isabs(old) else word for word in words]
    return [f"-cuid={key_of(words)[:16]}"]
