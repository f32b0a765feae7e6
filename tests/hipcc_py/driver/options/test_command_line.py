import re
import subprocess

import pytest

from hipcc_py.bundler.base.errors import Error
from hipcc_py.driver.compile.pass_depfiles import union
from hipcc_py.driver.options.command_line import CommandLine
from hipcc_py.driver.options.table import OPTIONS
from hipcc_py.linker.interface import response_files
from tests.support.toolchains import CLANG_22


def test_table_knows_every_option_of_clang_that_takes_a_separate_value():
    listing = subprocess.run([CLANG_22.clang_folder / "clang", "--help-hidden"], capture_output=True, text=True).stdout
    separate = set(re.findall(r"^  (-[-\w+]+) <", listing, re.MULTILINE))
    for_other_systems = re.compile("darwin|dsym|hlsl|openacc|apinotes|iframeworkwith")
    assert len(separate) > 40
    assert not [name for name in separate if not for_other_systems.search(name) and CommandLine([name, "x.c"]).sources]


def test_aliases_name_options_of_the_same_role():
    for option in OPTIONS.values():
        assert option.means not in OPTIONS or OPTIONS[option.means].role is option.role


@pytest.mark.parametrize(
    ("words", "languages"),
    [
        ("a.cpp b.c c.hip d.cu e.o", {"a.cpp": "hip", "b.c": "c", "c.hip": "hip", "d.cu": "hip"}),
        ("-x hip a.c lib.a b.so.1 -x none c.c", {"a.c": "hip", "c.c": "c"}),
        ("-include a.cpp -Xarch_gfx90a b.cpp -o c.cpp -xc++ d", {"d": "c++"}),
        ("a.cpp -fopenmp-targets=amdgcn-amd-amdhsa", {"a.cpp": "c++"}),
    ],
)
def test_sources_and_their_languages(words, languages):
    assert {source.value: source.language for source in CommandLine(words.split()).sources} == languages


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", " \\\r\n"])
def test_response_file_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    lines = ['"my é.o"', "-DA='\"b c\"'", r"d\ e.o"]
    (tmp_path / "args").write_bytes(line_end.join(lines).encode(encoding))
    assert response_files.expand([f"@{tmp_path}/args"]) == ["my é.o", '-DA="b c"', "d e.o"]


def test_response_file_round_trips(tmp_path):
    words = ["a b", 'c"d', "e\\f", "g'h", "i\nj", "\udcff"]
    (tmp_path / "args").write_bytes(response_files.quote(words))
    assert response_files.expand([f"@{tmp_path}/args"]) == words


def test_response_files_that_double_at_each_level_are_refused(tmp_path):
    for level in range(40):
        (tmp_path / str(level)).write_text(f"@{tmp_path}/{level + 1} " * 2)
    with pytest.raises(Error, match="limits"):
        response_files.expand([f"@{tmp_path}/0"])


def test_depfiles_are_merged():
    host, device = b"a.o: a.hip \\\n  my\\ h.h\n\nmy\\ h.h:\n", b"a.o: a.hip my\\ h.h d.h\n\nmy\\ h.h:\n\nd.h:\n"
    assert union([host, device]) == b"a.o: a.hip \\\n  d.h \\\n  my\\ h.h\nd.h:\nmy\\ h.h:\n"
