"""Finds the indexes of Tensile, the kernel library of rocBLAS and hipBLASLt, that describe only dropped code.

An index is a MessagePack map. It is loaded with the code object of the same name, or names other indexes to load.
Newer releases store it as a zlib stream.
"""

import os
import re
import zlib
from collections.abc import Collection, Mapping

from hipcc_py.bundler.base.binary import map_file

_PLAIN, _COMPRESSED = SUFFIXES = (".dat", ".dat.zlib")
_MAX_SIZE = 256 << 20  # of a compressed index, unpacked
_START = re.compile(rb"[\x81-\x8f](?:\xa9solutions|\xa7library|\xa7version)")
_MENTION = re.compile(rb"TensileLibrary_[\w+-]+")


def may_be_index(name: str, head: memoryview) -> bool:
    return name.endswith(_COMPRESSED) or (name.endswith(_PLAIN) and _START.match(head) is not None)


def orphaned(indexes: Mapping[str, str], kept: Collection[str], dropped: Collection[str]) -> list[str]:
    """`indexes` has the path of each by its name. `kept` and `dropped` name the loose code objects."""
    alive = {_stem(name) for name in kept}
    dead = {_stem(name) for name in dropped} - alive
    stems, found = alive | dead, []
    for name, path in indexes.items():
        described = {_stem(name)} & stems
        if not described:
            mentions = {os.fsdecode(each) for each in _MENTION.findall(_contents(name, path))}
            described = {os.path.join(os.path.dirname(name), each) for each in mentions} & stems
        if described and described <= dead:
            found.append(name)
    return found


def _contents(name: str, path: str) -> bytes | memoryview:
    """Empty if it cannot be read whole. Such an index stays."""
    if name.endswith(_PLAIN):
        return map_file(path)
    inflater = zlib.decompressobj()
    try:
        contents = inflater.decompress(map_file(path), _MAX_SIZE)
    except zlib.error:
        return b""
    return contents if inflater.eof else b""


def _stem(name: str) -> str:
    return re.sub(r"-xnack[+-]$", "", os.path.splitext(name.removesuffix(".zlib"))[0])
