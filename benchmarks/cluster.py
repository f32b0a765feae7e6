"""Simulates a build of ggml on a cluster, as no test machine has 64 cores.

One build runs each launched job for real and records it. In the others a node only sleeps for the recorded time.
"""

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import DEBIAN_HIPCC, Cost, Tree, median, require_same_kernels
from benchmarks.workloads import WORKLOADS, make_command
from tests.support.sandbox import HIPCC_PY

NAME = "cluster"
_WORK = WORKLOADS["ggml"]


def measure(rounds: int, scratch: Path) -> Iterator[str]:
    for name in ("peer", "ours", "records"):
        (scratch / name).mkdir()
    node = [sys.executable, "-S", str(Path(__file__).with_name("simulated_node.py")), str(scratch / "records")]
    peer = Tree(scratch / "peer", [str(DEBIAN_HIPCC)])
    ours = Tree(scratch / "ours", [HIPCC_PY], {"HIPCC_PY_LAUNCHER": shlex.join(node)})

    def build(tree: Tree, slots: int) -> Cost:
        tree.start_afresh("*.o")
        return tree.run(*make_command(_WORK, tree.folder, _WORK.targets, slots), quiet=True)

    plain = build(peer, 2)
    build(ours, 2)
    # With many slots, the time depends on which call wins each free one. With few, it is nearly all sleep.
    costs = {slots: median([build(ours, slots) for _ in range(rounds)]) for slots in (64, 16)}
    costs |= {slots: build(ours, slots) for slots in (4, 1)}
    require_same_kernels(peer.folder / "norm.o", ours.folder / "norm.o")
    for slots, cost in reversed(costs.items()):
        speed, share = costs[1].seconds / cost.seconds, cost.cpu_seconds / plain.cpu_seconds
        yield f"cluster, {slots:2} slots: {cost.seconds:6.1f} s, {speed:4.1f}x; {share:.1%} of hipcc's CPU time here"
