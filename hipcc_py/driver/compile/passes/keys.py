"""Makes the key of a pass's command, which is the same on another machine and in another checkout."""

from hipcc_py.linker.interface.cache_keys import key_of

from .cc1 import Cc1, Cc1Argument
from .cc1_options import Names
from .context import Context

ROOT = "\0"  # stands for the folder that -ffile-prefix-map keeps out of the output


def command_key(cc1: Cc1, context: Context) -> str:
    """A key of the compiler, the command and the files that its options name."""
    root = root_of(cc1)
    records_folder = cc1.has("-debug-info-kind=", "-R")

    def value(argument: Cc1Argument) -> str | None:
        if argument.option.names is Names.INPUT:
            return context.digests.of(argument.value)
        if argument.option.names is Names.OUTPUT or (
            argument.name.endswith("-compilation-dir=") and not records_folder
        ):
            return ""
        return in_root(argument.value, root) if argument.option.names is Names.PATH else argument.value

    arguments = [(each.name, value(each)) for each in cc1.arguments]
    return key_of(context.digests.of_tool(cc1.clang), arguments, cc1.language, in_root(cc1.source, root))


def root_of(cc1: Cc1) -> str:
    """The first folder whose name is replaced both in macros and in debug information; "" if there is none."""
    maps = (each for each in cc1.values("-fmacro-prefix-map=") if each in cc1.values("-fdebug-prefix-map="))
    return next((old for each in maps if len(old := each.partition("=")[0].rstrip("/")) > 1 and old[0] == "/"), "")


def in_root(path: str, root: str) -> str:
    return with_start(path, root, ROOT)


def with_start(path: str, old: str, new: str) -> str:
    is_inside = old and path.startswith(old) and path[len(old) :][:1] in ("", "/", "=", " ")
    return new + path[len(old) :] if is_inside else path
