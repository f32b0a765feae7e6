"""Answers each bitcode module on its standard input with the text, as the child of `llvm.py`."""

import os
import resource
from multiprocessing.connection import Connection

from llvmlite import binding


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    parent = Connection(0)
    while True:
        try:
            # A context of its own, or types would be renamed to keep clear of the last module's.
            text = str(binding.parse_bitcode(parent.recv_bytes(), binding.create_context()))
        except RuntimeError:
            text = ""
        parent.send_bytes(os.fsencode(text))
