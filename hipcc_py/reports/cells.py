"""Defines the parts that a report is made of."""

import sys
from typing import NamedTuple


class Styled(NamedTuple):
    text: str
    style: str  # as rich names them
    aside: str = ""  # follows the text, dimmed


Cell = str | Styled


class Column(NamedTuple):
    title: str
    numeric: bool = False
    wraps: bool = False  # whether it gives way on a narrow terminal; only the last column can


def encodable(text: str) -> str:
    encoding = sys.stdout.encoding
    return text if text.isascii() else text.encode(encoding, "backslashreplace").decode(encoding)
