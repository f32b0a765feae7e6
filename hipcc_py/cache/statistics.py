"""Counts the cache's hits and misses, and why shortcuts were declined. Each call appends its own counts to one file."""

import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from .store import Store

_LOG = "hipcc-py.statistics"
_LONGEST_LOG, _MOST_ROWS = 1 << 18, 200

Statistics = Counter[tuple[str, str]]  # by "hit", "miss" or "declined", and by the thing or the reason


def record(store: Store | None, counts: Mapping[tuple[str, bool], int], declines: Mapping[str, int]) -> None:
    if store is None:
        return
    own = Statistics({("hit" if reused else "miss", things): count for (things, reused), count in counts.items()})
    own.update({("declined", reason[:200]): count for reason, count in declines.items()})
    with suppress(OSError), store.open_log(_LOG, "a") as log:
        log.write(_lines(own))
        log.flush()
        if log.tell() > _LONGEST_LOG:  # another call's counts may get lost here, which does no harm
            summed = Statistics(dict(read(store).most_common(_MOST_ROWS)))
            log.truncate(0)
            log.write(_lines(summed))


def read(store: Store) -> Statistics:
    totals = Statistics()
    with suppress(OSError), store.open_log(_LOG, "r") as log:
        for line in log:
            fields = os.fsdecode(line).rstrip("\n").split("\t")
            if len(fields) == 3 and fields[0].isdecimal() and len(fields[0]) < 19:
                totals[fields[1], fields[2]] += int(fields[0])
    return totals


def zero(store: Store) -> None:
    with suppress(FileNotFoundError):
        store.open_log(_LOG, "w").close()


def _lines(statistics: Statistics) -> bytes:
    return os.fsencode("".join(f"{count}\t{kind}\t{subject}\n" for (kind, subject), count in statistics.items()))
