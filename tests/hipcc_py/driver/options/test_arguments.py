"""Arguments reach clang exactly as typed."""

import shlex

import pytest

from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, RDC, TINY

PRINTS_TEXT = 'int main() { printf("%s", TEXT); }'


def test_characters_special_to_a_shell_survive(box):
    text = "two  words; $HOME `id` $(id) * 'single' \"double\" back\\slash & | > é"
    literal = text.replace("\\", "\\\\").replace('"', '\\"')
    box.write("main.hip", PRINTS_TEXT)
    box.hipcc([*shlex.split(TINY), GFX90A, f'-DTEXT="{literal}"', "main.hip", "-o", "prog"])
    assert box.run("./prog").stdout == text


@pytest.mark.parametrize("flags", [GFX90A, RDC], ids=["no-rdc", "rdc"])
def test_odd_file_names(box, flags):
    box.write("my $ources/it's é.hip", "KERNEL(k) {} int main() {}")
    box.hipcc([*shlex.split(f"{TINY} {flags}"), "my $ources/it's é.hip", "-o", 'my "prog"'])
    assert box.kernels('my "prog"') == {"gfx90a": ["k"]}


def test_order_is_kept(box):
    box.compile(f"{GFX90A} -DNAME=first -UNAME -D NAME=last", k="KERNEL(NAME) {}")
    assert box.kernels("k.o") == {"gfx90a": ["last"]}


def test_value_of_an_option_is_not_taken_for_a_source(box):
    box.write("name.cpp", "#define NAME included")
    box.write("k.hip", "KERNEL(NAME) {}")
    box.hipcc(f"{TINY} {GFX90A} -include name.cpp -c k.hip -o out.cpp")
    assert box.kernels("out.cpp") == {"gfx90a": ["included"]}


def test_response_files_nest(box):
    box.write("main.hip", "KERNEL(k) {}" + PRINTS_TEXT)
    box.write("outer.rsp", f"{TINY}\n'@inner one.rsp' -o prog")
    box.write("inner one.rsp", f"""{GFX90A} '-DTEXT="two words"' main.hip""")
    box.hipcc("@outer.rsp")
    assert box.kernels("prog") == {"gfx90a": ["k"]}
    assert box.launch("prog").stdout == "two words"


def test_response_file_may_exceed_the_systems_limit_on_arguments(box):
    box.compile(RDC, main="KERNEL(k) {} int main() {}")
    box.write("long.rsp", f"-Wl,--wrap={'x' * 10000}\n" * 300 + "main.o")
    box.hipcc(f"{RDC} @long.rsp -o prog")
    assert box.kernels("prog") == {"gfx90a": ["k"]}


def test_response_file_that_includes_itself_is_an_error(box):
    box.write("loop.rsp", "@loop.rsp")
    assert_mentions(box.hipcc_error("@loop.rsp"), "loop.rsp")


@pytest.mark.parametrize("argument", ["--no-such-option", "--hipcc-verify=", "missing.hip", "@missing.rsp"])
def test_bad_argument_is_named(box, argument):
    box.write("k.hip", "")
    assert_mentions(box.hipcc_error(f"{TINY} {GFX90A} -c k.hip {argument}"), argument.strip("@="))


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [("inspct prog", "`hipcc-py inspect`"), ("help", "`hipcc-py --help`"), ("a.o --hipcc-why k", "--hipcc-why=VALUE")],
)
def test_near_miss_gets_a_hint(box, arguments, hint):
    assert hint in box.hipcc_error(arguments)
