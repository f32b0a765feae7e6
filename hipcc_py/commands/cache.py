"""Show or clear the cache of passes, precompiled headers and generated code, or reset its counts."""

import argparse
from typing import NamedTuple

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.cache import statistics
from hipcc_py.cache.store import Store, open_store
from hipcc_py.reports import report
from hipcc_py.reports.cells import Column
from hipcc_py.reports.json_report import print_json

# The titles are also the names under which a build counts its hits.
_KINDS = {
    "passes": "passes",
    "preambles": "precompiled headers",
    "objects": "back ends",
    "links": "device links",
    "partitions": "partitions",
}
_MOST_REASONS = 10


class KindUsage(NamedTuple):
    kind: str
    files: int
    size: int
    hits: int
    misses: int


def parser() -> argparse.ArgumentParser:
    epilog = "HIPCC_PY_CACHE names the folder, or is 'off'. HIPCC_PY_CACHE_SIZE is its limit, such as 5G."
    result = argparse.ArgumentParser(prog="hipcc-py cache", description=__doc__, epilog=epilog)
    result.add_argument("action", nargs="?", choices=("show", "clear", "zero"), default="show")
    result.add_argument("--json", action="store_true", help="show it as JSON")
    return result


def main(arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    store = open_store()
    if options.json and options.action == "show":
        place = {"folder": store.folder, "limit": store.limit} if store else {"folder": None, "limit": 0}
        print_json("cache", **place, kinds=_rows(store) if store else [], declined=_reasons(store) if store else {})
    elif store is None:
        print("The cache is off (HIPCC_PY_CACHE).")
    elif options.action == "clear":
        _clear(store)
    elif options.action == "zero":
        statistics.zero(store)
    else:
        _show(store)
    return 0


def _rows(store: Store) -> list[KindUsage]:
    files, counts = store.usage(), statistics.read(store)
    rows = []
    for title in (*_KINDS.values(), "bookkeeping"):
        sizes = [file.size for file in files if _KINDS.get(file.kind, "bookkeeping") == title]
        rows.append(KindUsage(title, len(sizes), sum(sizes), counts["hit", title], counts["miss", title]))
    return rows


def _reasons(store: Store) -> dict[str, int]:
    return {reason: count for (kind, reason), count in statistics.read(store).most_common() if kind == "declined"}


def _show(store: Store) -> None:
    rows, reasons = _rows(store), _reasons(store)
    print(f"{printable(store.folder)}: {_size(sum(row.size for row in rows))} of at most {_size(store.limit)}")
    columns = [Column(""), *(Column(title, numeric=True) for title in ("files", "size", "hits", "misses"))]
    report.table(columns, [[row.kind, str(row.files), _size(row.size), str(row.hits), str(row.misses)] for row in rows])
    if reasons:
        print("Shortcuts that were declined most often:")
    for reason, count in list(reasons.items())[:_MOST_REASONS]:
        print(f"  {count:6}  {printable(reason)}")


def _clear(store: Store) -> None:
    before = sum(file.size for file in store.usage())
    store.trim(0)
    if stuck := [file for file in store.usage() if file.kind != "work"]:
        raise Error(f"{printable(stuck[0].path)}: cannot remove it; check its folder's rights, or stop running builds")
    print(f"Cleared {_size(before)} from {printable(store.folder)}.")


def _size(size: int) -> str:
    return f"{size / (1 << 30):.1f} GiB" if size >= 1 << 30 else f"{size / (1 << 20):.1f} MiB"
