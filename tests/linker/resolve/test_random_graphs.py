"""The resolver against the real host linkers, on random graphs of archives and on very many inputs."""

import random
import resource

import pytest

from tests.support.sandbox import Sandbox
from tests.support.stamped import SINK, Member, build_template

MEMBERS, ARCHIVES = 18, 4


def random_members(chance: random.Random) -> list[Member]:
    def calls(number: int, share: float) -> tuple[int, int]:
        first, second = chance.sample([other for other in range(MEMBERS) if other != number], 2)
        return first if chance.random() < share or not number else SINK, second if chance.random() < share else SINK

    return [Member(number, calls(number, 0.3), calls(number, 0.3)) for number in range(MEMBERS)]


def random_line(chance: random.Random, members: list[Member], box: Sandbox) -> list[str]:
    """Deals the members out to archives, thin or not, under names that may repeat."""
    template, line = (box / "template.o").read_bytes(), []
    shuffled = chance.sample(members, len(members))
    for number in range(ARCHIVES):
        paths = [f"{member.number}/{chance.choice('abc')}.o" for member in shuffled[number::ARCHIVES]]
        for member, path in zip(shuffled[number::ARCHIVES], paths, strict=True):
            (box / path).parent.mkdir()
            (box / path).write_bytes(member.stamp(template))
        box.run(["ar", chance.choice(["qcs", "qcsT"]), f"lib{number}.a", *paths])
        line.append(chance.choice([f"lib{number}.a", f"-l{number}", f"-Wl,lib{number}.a"]))
    line += chance.sample(line, chance.randrange(ARCHIVES + 1))
    return ["main.o", "-L.", *(["-Wl,--start-group", *line, "-Wl,--end-group"] if chance.random() < 0.5 else line)]


def host_linkers_verdict(box: Sandbox, line: list[str], members: list[Member]) -> tuple[list[str], bool]:
    """The kernels of the members that a plain link takes once it is handed those that device code calls."""
    clang, handed = str(box.toolchain.clang_folder / "clang++"), set()
    while True:
        objects = [str(path) for number in sorted(handed) for path in (box / str(number)).iterdir()]
        box.run([clang, *objects, *line, "-Wl,--unresolved-symbols=ignore-all,--noinhibit-exec", "-o", "plain"])
        symbols = box.run("nm --defined-only plain").stdout.split()
        taken = [member for member in members if member.kernel in symbols]
        numbers = {SINK, *(member.number for member in taken)}
        if not (lacking := {called for member in taken for called in member.device_calls} - numbers):
            return [member.kernel for member in taken], all(set(member.host_calls) <= numbers for member in taken)
        handed |= lacking


@pytest.mark.parametrize("seed", range(6))
def test_link_takes_what_the_host_linker_and_the_device_code_need(box, prebuilt, seed):
    prebuilt(build_template)
    chance = random.Random(seed)
    members = random_members(chance)
    line = [f"-fuse-ld={('bfd', 'gold', 'lld')[seed % 3]}", *random_line(chance, members, box)]
    kernels, links = host_linkers_verdict(box, line, members)
    if not links:  # an archive stands before the one that needs it
        assert "host_" in box.hipcc_error([*line, "-o", "prog"])
        return
    box.hipcc([*line, "-o", "prog"])
    assert box.kernels("prog") == {"gfx90a": kernels}
    assert sorted(name for name in box.run("nm prog").stdout.split() if name.startswith("kernel_")) == kernels


@pytest.mark.parametrize("packing", ["loose", "archive", "thin"])
def test_more_inputs_than_a_process_may_open(box, prebuilt, packing):
    prebuilt(build_template)
    template, count = (box / "template.o").read_bytes(), 300
    # Every other member is needed by device code alone.
    members = [
        Member(n, (n + 2 if n + 2 < count and not n % 2 else SINK, SINK), (SINK if n % 2 else n + 1, SINK))
        for n in range(count)
    ]
    names = [f"{member.number}.o" for member in members]
    for member, name in zip(members, names, strict=True):
        (box / name).write_bytes(member.stamp(template))
    if packing != "loose":
        box.run(["ar", "rcsT" if packing == "thin" else "rcs", "libmany.a", *names])
    box.hipcc(
        ["main.o", *(names if packing == "loose" else ["libmany.a"]), "-o", "prog"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
    )
    assert box.kernels("prog") == {"gfx90a": [member.kernel for member in members]}
