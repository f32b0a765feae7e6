"""A launcher for `cluster.py`: simulated_node.py RECORDS PYTHON WORKER REQUEST

It runs a pass that it has not seen, and records it. Later it sleeps for that pass's CPU time and gives the same reply.
"""

import marshal
import os
import sys
import time


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)


def main(records: str, *worker: str) -> None:
    started, request = time.monotonic(), worker[-1]
    cc1 = marshal.loads(read(request))["passes"][0]
    record = f"{records}/{os.path.basename(cc1[-1])}-{cc1[cc1.index('-target-cpu') + 1]}"
    if not os.path.exists(record):
        _, _, usage = os.wait4(os.posix_spawn(worker[0], worker, os.environ), 0)
        reply = marshal.loads(read(f"{request}.reply"))
        outputs = {path: read(path) for path in reply[1]}
        write(record, marshal.dumps((usage.ru_utime + usage.ru_stime, cc1, reply, outputs)))
        return
    seconds, recorded, (outcome, digests, (files, *searched), *rest), outputs = marshal.loads(read(record))
    moved = dict(zip(recorded, cc1, strict=True))  # each call has its own scratch paths
    for path, contents in outputs.items():
        write(moved[path], contents)
    digests, files = ({moved.get(path, path): digest for path, digest in each.items()} for each in (digests, files))
    write(f"{request}.reply", marshal.dumps((outcome, digests, (files, *searched), *rest)))
    time.sleep(max(0, started + seconds - time.monotonic()))


if __name__ == "__main__":
    main(*sys.argv[1:])
