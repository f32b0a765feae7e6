"""Show or clear the cache of precompiled headers and generated device code."""

import argparse

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.cache.store import Store, open_store

_KINDS = {
    "preambles": "precompiled headers",
    "objects": "code of compiles",
    "partitions": "partitions of device links",
    "links": "whole device links",
}


def parser() -> argparse.ArgumentParser:
    epilog = "HIPCC_PY_CACHE names the folder, or is 'off'. HIPCC_PY_CACHE_SIZE is its limit, such as 5G."
    result = argparse.ArgumentParser(prog="hipcc-py cache", description=__doc__, epilog=epilog)
    result.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    result.add_argument("--clear", action="store_true", help="the same as the action 'clear'")
    return result


def main(arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    store = open_store()
    if store is None:
        print("The cache is off (HIPCC_PY_CACHE).")
    elif options.clear or options.action == "clear":
        _clear(store)
    else:
        _show(store)
    return 0


def _show(store: Store) -> None:
    files = store.usage()
    print(f"{printable(store.folder)}: {_size(sum(file.size for file in files))} of at most {_size(store.limit)}")
    for title in (*_KINDS.values(), "bookkeeping"):
        own = [file for file in files if _KINDS.get(file.kind, "bookkeeping") == title]
        print(f"  {title:28}{len(own):7} files {_size(sum(file.size for file in own)):>11}")


def _clear(store: Store) -> None:
    before = sum(file.size for file in store.usage())
    store.trim(0)
    if stuck := [file for file in store.usage() if file.kind != "work"]:
        raise Error(f"{printable(stuck[0].path)}: cannot remove it; check its folder's rights, or stop running builds")
    print(f"Cleared {_size(before)} from {printable(store.folder)}.")


def _size(size: int) -> str:
    return f"{size / (1 << 30):.1f} GiB" if size >= 1 << 30 else f"{size / (1 << 20):.1f} MiB"
