"""Parallel jobs must read like one compiler."""

import os
import re
import shlex

from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, RDC, TINY, Sandbox
from tests.support.toolchains import on_every_toolchain

COMPILE = f"{TINY} --offload-arch=gfx906 {GFX90A} -c k.hip"
COLOUR = "\x1b["


def said_on_a_terminal(box: Sandbox, arguments: str) -> str:
    screen, terminal = os.openpty()
    try:
        box.hipcc(arguments, {"TERM": "xterm-256color"}, stderr=terminal)
        os.write(terminal, b"\0")
        said = b""
        while not said.endswith(b"\0"):
            said += os.read(screen, 4096)
        return said.decode()
    finally:
        os.close(screen)
        os.close(terminal)


@on_every_toolchain
def test_warning_of_every_pass_is_shown_once_with_its_note(box):
    box.write("k.hip", "[[deprecated]] __device__ void old();\n__device__ void young() { old(); }")
    message = box.hipcc(COMPILE).stderr
    assert message.count("warning: 'old' is deprecated") == 1
    assert message.count("note: 'old'") == 1


def test_error_of_every_pass_is_shown_once(box):
    box.write("k.hip", "KERNEL(k) { *out = unknown; }")
    assert box.hipcc_error(COMPILE).count("undeclared identifier 'unknown'") == 1


def test_error_of_one_target_fails_the_build_and_leaves_nothing(box):
    box.write("k.hip", "#ifdef __gfx90a__\n#error not here\n#endif\nKERNEL(k) {}")
    assert_mentions(box.hipcc_error(COMPILE), "not here", "gfx90a")
    assert list(box.temporary_folder.iterdir()) == []


def test_order_is_clangs_although_the_first_job_ends_last(box):
    box.write(
        "k.hip",
        """
        #if defined(__gfx906__)
        constexpr int slow() { int sum = 0; for (int i = 0; i < 200000; i++) sum ^= i; return sum; }
        static_assert(slow() == 0, "");
        #warning first
        #elif defined(__gfx90a__)
        #warning second
        #else
        #warning third
        #endif
        """,
    )
    message = box.hipcc(f"{COMPILE} -std=c++17").stderr
    assert re.findall(r"warning: (first|second|third)", message) == ["first", "second", "third"]


@on_every_toolchain
def test_colour_on_a_terminal(box):
    box.write("k.hip", "#warning careful")
    message = said_on_a_terminal(box, COMPILE)
    assert COLOUR in message
    assert message.count("[-W#warnings]") == 1


def test_no_colour_on_a_terminal_when_turned_off(box):
    box.write("k.hip", "#warning careful")
    message = said_on_a_terminal(box, f"{COMPILE} -fno-color-diagnostics")
    assert "careful" in message
    assert COLOUR not in message


def test_colour_in_a_pipe_only_when_asked_for(box):
    box.write("k.hip", "#warning careful")
    assert COLOUR not in box.hipcc(COMPILE).stderr
    assert COLOUR in box.hipcc(f"{COMPILE} -fcolor-diagnostics").stderr


@on_every_toolchain
def test_clean_build_says_nothing(box):
    box.write("k.hip", "KERNEL(k) {} int main() {}")
    for arguments in (f"{TINY} {RDC} -c k.hip", f"{RDC} k.o -o rdc", f"{TINY} {GFX90A} k.hip -o plain"):
        result = box.hipcc(f"-Werror {arguments}")
        assert (result.stdout, result.stderr) == ("", "")


def test_dry_run_prints_the_jobs_and_runs_none(box):
    box.write("k.hip", "#error never compiled")
    printed = box.hipcc(f"-### {COMPILE}").stderr
    passes = [shlex.split(line) for line in printed.splitlines() if "-cc1" in line]
    assert [words[words.index("-target-cpu") + 1] for words in passes][:2] == ["gfx906", "gfx90a"]
    assert len(passes) == 3
    assert box.files() == {"k.hip"}


def test_dry_run_of_a_link_writes_nothing(box):
    box.compile(RDC, main="KERNEL(k) {} int main() {}")
    assert_mentions(box.hipcc(f"-### {RDC} main.o -o prog").stderr, "main.o", "amdhip64")
    assert box.files() == {"main.hip", "main.o"}
