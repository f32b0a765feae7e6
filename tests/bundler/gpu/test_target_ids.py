import re

import pytest

from hipcc_py.bundler.base.errors import Error, TargetError
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.releases import parse_release
from hipcc_py.bundler.gpu.target_guessing import suggest_target
from hipcc_py.bundler.gpu.targets import TargetId, parse_target
from hipcc_py.bundler.offload.bundle import Entry
from tests.support.toolchains import CLANG_22


@pytest.mark.parametrize(
    ("text", "canonical"),
    [("gfx90a:xnack-:sramecc+", "gfx90a:sramecc+:xnack-"), ("fiji", "gfx803"), ("gfx9-generic:xnack+",) * 2],
)
def test_target_is_made_canonical(text, canonical):
    assert str(parse_target(text)) == canonical


@pytest.mark.parametrize("text", ["gfx90a:xnack", "gfx90a:xnack+:xnack-", "gfx1030:xnack-", "gfx90a+xnack", ""])
def test_malformed_target_is_refused(text):
    with pytest.raises(TargetError, match=re.escape(f"'{text}'")):
        parse_target(text)


@pytest.mark.parametrize(
    ("typo", "meant"),
    [
        ("gfx90A", "gfx90a"),
        ("gfx9Oa", "gfx90a"),
        ("gxf90a", "gfx90a"),
        ("90a", "gfx90a"),
        ("gfx90aa", "gfx90a"),
        ("MI250X", "gfx90a"),
        ("gfx90a:xnak-", "gfx90a:xnack-"),
        ("gfx906+xnack+sram-ecc", "gfx906:sramecc+:xnack+"),
        ("gfx1030:xnack-", "gfx1030"),
        ("gfx11-genric", "gfx11-generic"),
        ("pentium", None),
    ],
)
def test_typo_gets_a_suggestion(typo, meant):
    assert suggest_target(typo) == meant


@pytest.mark.parametrize("triple", ["amdgcn-amd-amdhsa-", "amdgcn-amd-amdhsa--", "amdgcn-amd-amdhsa-unknown-"])
def test_entry_id_of_every_clang_is_read(triple):
    assert Entry(f"hip-{triple}gfx10-1-generic:xnack-", memoryview(b"")).target == ("gfx10-1-generic", "", "-")


def test_any_covers_both_modes_but_not_the_reverse():
    assert TargetId("gfx90a").covers(TargetId("gfx90a", "+", "-"))
    assert not TargetId("gfx90a", xnack="-").covers(TargetId("gfx90a"))
    assert not TargetId("gfx90a", xnack="-").covers(TargetId("gfx90a", xnack="+"))


def test_processor_table_agrees_with_llvm(box):
    assembler = str(CLANG_22.clang_folder / "llvm-mc")
    listing = box.run([assembler, "-triple=amdgcn-amd-amdhsa", "-mcpu=help"], input="").stderr
    names = set(re.findall(r"^ +(gfx\S+) +- Select", listing, re.MULTILINE))
    assert len(names) > 40
    for name in names:
        flags = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={name}", "--amdhsa-code-object-version=6", "-filetype=obj"]
        box.run([assembler, *flags, "-o", "empty.o"], input="")
        assert CodeObject(memoryview((box / "empty.o").read_bytes())).mach == PROCESSORS[name].mach, name


def test_releases_sort_by_age_and_not_by_number():
    names = ["6.4", "7.0", "7.1", "7.9", "7.10", "7.2", "7.11", "7.14", "10.0", "10.2"]
    assert sorted(names, key=parse_release) == names
    assert parse_release("7.15") == parse_release("10.0")
    with pytest.raises(Error, match=r"6\.3"):
        parse_release("63")
