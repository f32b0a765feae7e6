"""Fuzz each target in a process of its own, and report its executions and faults."""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.fuzz.seeds import build_seeds
from tests.support.fuzz.targets import TARGETS
from tests.support.sandbox import Sandbox
from tests.support.toolchains import CLANG_15, REPOSITORY

HOME = REPOSITORY / "build" / "fuzz"
SEEDS = HOME / "seeds"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"all by default: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    for folder in (HOME / "building", SEEDS):
        shutil.rmtree(folder, ignore_errors=True)
    box = Sandbox(HOME / "building", CLANG_15, HOME / "building")
    build_seeds(box)
    box.folder.rename(SEEDS)
    passed = [fuzz(name, options.seconds) for name in options.targets or TARGETS]
    return 0 if all(passed) else 1


def fuzz(name: str, seconds: int) -> bool:
    corpus, faults, log = HOME / name / "corpus", HOME / name / "faults", HOME / name / "log"
    faults.mkdir(parents=True, exist_ok=True)
    corpus.mkdir(exist_ok=True)
    for old in faults.iterdir():  # tried again, as a part of the corpus
        old.rename(corpus / old.name)
    for seed in TARGETS[name].seeds_in(SEEDS):
        shutil.copy(seed, corpus)
    (work := HOME / name / "work").mkdir(exist_ok=True)
    for seed in TARGETS[name].beside:
        shutil.copy(SEEDS / seed, work)
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=2048", "-print_final_stats=1"]
    command = [sys.executable, "-m", "tests.support.fuzz.engine", name, faults, corpus, f"-artifact_prefix={faults}/"]
    with open(log, "wb") as output:
        status = subprocess.run([*command, *limits], stdout=output, stderr=output).returncode
    found = sorted(faults.iterdir())
    print(f"{name}: {_executions(log):,} executions in {seconds} s, {len(found)} faults", flush=True)
    for path in [*found, log] if found or status else ():
        print(f"  {path.relative_to(REPOSITORY)}", flush=True)
    return not (found or status)


def _executions(log: Path) -> int:
    counts = re.findall(rb"number_of_executed_units: (\d+)", log.read_bytes())
    return int(counts[-1]) if counts else 0


sys.exit(main())
