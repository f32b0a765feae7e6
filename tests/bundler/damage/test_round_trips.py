"""What we write, we read back the same. The examples are random, but the same in every run."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hipcc_py.bundler.base.depfiles import Depfile, read_depfile, write_depfile
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.elf.archive import NewMember, read_archive, write_archive
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.targets import TargetId, parse_target
from hipcc_py.bundler.offload import compression
from hipcc_py.bundler.offload.bundle import Entry, entry_id, read_bundles, write_bundle
from hipcc_py.bundler.offload.text_bundle import read_text_bundle, write_text_bundle
from hipcc_py.linker.interface.response_files import expand, quote
from tests.support.seeded import seeded


def texts(special, without="", **sizes):
    """Any bytes as a file name holds them, with the characters that matter to the format made frequent."""
    pieces = st.sampled_from(special).map(str.encode) | st.binary(min_size=1, max_size=2)
    joined = st.lists(pieces, **sizes).map(b"".join).map(os.fsdecode)
    return joined.map(lambda text: text.translate(dict.fromkeys(map(ord, without), "_")))


payloads = st.builds(lambda piece, count: memoryview(piece * count), st.binary(), st.sampled_from([1, 1, 20_000]))
entries = st.lists(st.builds(Entry, texts("-:/"), payloads), max_size=4)
formats = st.builds(compression.Format, st.integers(1, 3), st.sampled_from(compression.METHODS))
targets = st.sampled_from(sorted(PROCESSORS)).flatmap(lambda name: st.sampled_from(TargetId(name).refinements()))


def joined(chunks):
    return memoryview(b"".join(chunks))


@seeded
@given(st.lists(st.tuples(entries, st.none() | formats, st.integers(0, 9)), max_size=3), st.sampled_from([1, 8, 4096]))
def test_row_of_bundles(bundles, alignment):
    chunks = []
    for own, form, padding in bundles:
        plain = write_bundle(own, alignment)
        chunks += [*(compression.compress(plain, form) if form else plain), bytes(padding)]
    found = [(each.entries, each.compressed) for _, each in read_bundles(joined(chunks))]
    assert found == [(own, form) for own, form, _ in bundles]


@seeded
@given(st.lists(st.builds(Entry, texts("-: ", "\r\n"), payloads), max_size=4), st.sampled_from(["//", "#", ";"]))
def test_text_bundle(own, comment):
    assert read_text_bundle(joined(write_text_bundle(own, comment))) == own


@seeded
@given(payloads, formats, st.binary(max_size=8), st.data())
def test_compression(payload, form, following, data):
    packed = joined(compression.compress([payload], form))
    assert compression.decompress(joined([packed, following]))[:3] == (payload, form, len(packed))
    with pytest.raises(FormatError):
        compression.decompress(packed[: data.draw(st.integers(0, len(packed) - 1))])


@seeded
@given(st.lists(st.builds(NewMember, texts("/ #1", "\n"), payloads, st.lists(texts("_", "\0"))), max_size=5))
def test_archive(members):
    data = joined(write_archive(members))
    found = [(each.name, data[each.offset : each.offset + each.size]) for each in read_archive(data, "lib.a")]
    assert found == [member[:2] for member in members]


@seeded
@given(targets, st.integers(2, 6))
def test_target_id(target, version):
    processor, *features = str(target).split(":")
    assert parse_target(str(target)) == parse_target(":".join([processor, *reversed(features)])) == target
    assert Entry(entry_id(target, version), memoryview(b"")).target == target


@seeded
@given(words=st.lists(texts(" \t\r\n\\'\"#", "\0@")))
def test_response_file(tmp_path, words):
    (tmp_path / "words").write_bytes(quote(words))
    assert expand([f"@{tmp_path}/words"]) == words


# Make has no way to write white space other than a blank, or a backslash that ends a name.
paths = texts(" \\#$:/", "\t\n\v\f\r", min_size=1).map(lambda name: f"{name}.h")


@seeded
@given(paths, st.sets(paths), st.booleans())
def test_depfile(source, headers, has_phony):
    headers = sorted(headers - {source})
    depfile = Depfile("a.o b\\ c.o", [source, *headers], headers if has_phony else [])
    assert read_depfile(write_depfile(depfile)) == depfile
