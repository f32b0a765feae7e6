"""Keeps the result of each whole pass, so that a pass which ran before does not run again.

A result is kept with a digest of every file that the pass found. It serves again if all those are unchanged, and if
clang's preprocessor now finds no other: each search then ends at the same file as before. So we need not know how
clang searches, and a new header that shadows an old one is seen like any other change.
"""

import marshal
import os
from typing import Any, NamedTuple

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.depfiles import Depfile, read_depfile, write_depfile
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm.text_search import may_hold_text
from hipcc_py.cache.store import Store
from hipcc_py.linker.interface.cache_keys import key_of
from hipcc_py.linker.interface.jobs import Declined, Outcome, Spawn

from . import files_read
from .back_end import expects_warnings
from .cc1 import Cc1
from .context import Context
from .keys import ROOT, command_key, in_root, root_of, with_start

KIND, _MANIFESTS = "passes", "manifests"
_MOST_VERSIONS = 4  # of one source's files that are remembered, as for several branches
_WORDING = ("-fcolor-diagnostics", "-fmessage-length=")

Manifest = dict[str, str | None]  # the digest of each file


class _Result(NamedTuple):
    output: bytes
    stderr: bytes
    depfile: tuple[Any, ...]
    only_for: Any  # the folder and the style that it shows; None if it shows neither


class Results:
    def __init__(self, context: Context) -> None:
        self._context, self._store, self._digests = context, context.store, context.digests

    def find(self, cc1: Cc1, spawn: Spawn) -> Outcome | Declined | None:
        """Write the pass's outputs from an earlier result."""
        if self._store is None:
            return None
        with self._context.runner.timeline.span("look for an earlier result"):
            found = self._find(cc1, spawn)
        self._context.tally("passes", reused=isinstance(found, Outcome))
        return found

    def keep(self, cc1: Cc1, outcome: Outcome, spawn: Spawn) -> Declined | None:
        if self._store is None or outcome.status or outcome.stdout:
            return None
        with self._context.runner.timeline.span("keep the result"):
            return self._keep(cc1, outcome, self._store, spawn)

    def _keep(self, cc1: Cc1, outcome: Outcome, store: Store, spawn: Spawn) -> Declined | None:
        if isinstance(paths := files_read.by_pass(cc1, self._context, spawn), Declined):
            return paths
        root, output = root_of(cc1), bytes(map_file(cc1.output))
        manifest = {in_root(path, root): self._digests.of(path) for path in sorted(paths)}
        if not self._digests.are_settled(paths) or not self._digests.still_hold(cc1.inputs):
            return Declined("a file changed while the pass ran")
        shows_place = outcome.stderr or (root and may_hold_text(output, os.fsencode(root)))
        depfile = _moved(read_depfile(bytes(map_file(cc1.value("-dependency-file")))), root, ROOT)
        result = _Result(output, outcome.stderr, (*depfile,), _place_of(cc1) if shows_place else None)
        key = self._key(cc1)
        if store.put(KIND, key_of(key, manifest), marshal.dumps(result[:])):
            others = [each for each in self._manifests(key) if each != manifest]
            store.put(_MANIFESTS, key, marshal.dumps([manifest, *others][:_MOST_VERSIONS]))
        return None

    def _find(self, cc1: Cc1, spawn: Spawn) -> Outcome | Declined | None:
        key, root = self._key(cc1), root_of(cc1)
        manifests = self._manifests(key)
        unchanged = [each for each in manifests if self._holds(each, root)]
        if not unchanged:
            return Declined("a file has changed") if manifests else None
        if isinstance(paths := files_read.by_preprocessor(cc1, self._context, spawn), Declined):
            return paths
        for manifest in unchanged:
            if files_read.are_among(paths, {path.replace(ROOT, root) for path in manifest}, cc1, self._context):
                break
        else:
            return Declined("the preprocessor finds other files")
        if not (stored := self._store and self._store.get(KIND, key_of(key, manifest))):
            return None
        result = _Result(*marshal.loads(stored))
        if result.only_for not in (None, _place_of(cc1)):
            return Declined("the earlier result shows its folder, or has diagnostics in another style")
        write_chunks(cc1.output, [result.output])
        write_chunks(cc1.value("-dependency-file"), [write_depfile(_moved(Depfile(*result.depfile), ROOT, root))])
        return Outcome(stderr=result.stderr)

    def _manifests(self, key: str) -> list[Manifest]:
        stored = self._store and self._store.get(_MANIFESTS, key)
        return marshal.loads(stored) if stored else []

    def _holds(self, manifest: Manifest, root: str) -> bool:
        return all(self._digests.of(path.replace(ROOT, root)) == digest for path, digest in manifest.items())

    def _key(self, cc1: Cc1) -> str:
        settings = self._context.settings
        # These decide how the code is laid out.
        in_parts = cc1.is_for_device and bool(settings.tools_for_parts) and not expects_warnings(cc1.source)
        vouched = settings.precompile if settings.is_vouched_for else ""
        return key_of(marshal.version, command_key(cc1.without(*_WORDING), self._context), in_parts, vouched)


def _moved(depfile: Depfile, old: str, new: str) -> Depfile:
    prerequisites, phony = ([with_start(path, old, new) for path in paths] for paths in depfile[1:])
    return Depfile(with_start(depfile.targets, old, new), prerequisites, phony)


def _place_of(cc1: Cc1) -> object:
    return root_of(cc1), [each.words for each in cc1.arguments if each.name in _WORDING]
