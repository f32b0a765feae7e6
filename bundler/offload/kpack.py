"""Reads references to kpack files, in which newer ROCm builds keep a library's device code, one file per GPU family.

The wrapper then has its own magic number, and points to a MessagePack map in place of a bundle.
"""

from typing import NamedTuple

import msgpack

from hipcc_py.bundler.base.errors import FormatError

_MAX_SIZE = 1 << 16


class Reference(NamedTuple):
    name: str  # of the library's code within the kpack file
    search_paths: tuple[str, ...]  # relative to the library; `@GFXARCH@` stands for the GPU's processor


def read_reference(data: memoryview) -> Reference:
    """The reference that `data` starts with."""
    unpacker = msgpack.Unpacker(unicode_errors="surrogateescape", max_buffer_size=_MAX_SIZE)
    unpacker.feed(data[:_MAX_SIZE])
    try:
        fields = unpacker.unpack()
        return Reference(str(fields["kernel_name"]), tuple(map(str, fields["kpack_search_paths"])))
    except (msgpack.UnpackException, ValueError, TypeError, KeyError, RecursionError):
        raise FormatError("the reference to a kpack file is damaged") from None
