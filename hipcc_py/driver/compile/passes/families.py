"""Finds the targets of a source whose features and tokens are equal, such as gfx1100 and gfx1101.

Their front ends give IR that differs only in the processor's name. So the family's first runs, and the others take its
IR with the name changed.
"""

import os
import re
from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.binary import encode, map_file
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm import precompiled_header
from hipcc_py.bundler.llvm.retargeting import retargeted
from hipcc_py.jobs.once import Once
from hipcc_py.linker.interface.cache_keys import digest, key_of
from hipcc_py.linker.interface.jobs import Declined, Outcome, Spawn

from .cc1 import Cc1
from .cc1_options import Names
from .context import Context

_KIND = "families"
_MACHINE = ("-triple", "-target-cpu", "-target-feature", "-fcuda-is-device")
_ASKS_FOR_PROCESSOR = (b"__builtin_amdgcn_processor_is", b"__builtin_amdgcn_is_invocable")  # clang answers these itself
# The preprocessor prints `#pragma unroll N` as it stands, and the parser expands N. These have nothing to expand.
_PLAIN_PRAGMAS = (
    rb"(GCC|clang) (diagnostic|visibility|force_cuda_host_device) .*",
    rb"(GCC )?(no)?unroll[ (\d)]*",
    rb"clang (fp|loop)( \w+ ?\((on|off|fast|enable|disable|full|\d+)\))+",
    rb"pack ?\((push|pop)?[, \d]*\)",
    rb"clang __set_pp_state \w+ \d+",
)


class Families:
    """`passes` are those of one source that may share a front end."""

    def __init__(self, passes: Sequence[Cc1], context: Context) -> None:
        self._context = context
        self._passes = {each.processor: each for each in passes}
        if len(self._passes) < len(passes):  # one processor in several modes
            self._passes = {}
        self._commands = {processor: _command_key(each) for processor, each in self._passes.items()}
        self._features, self._preprocessed = Once[object](), Once[tuple[str, Cc1]]()

    def has_relatives(self, cc1: Cc1, spawn: Spawn) -> bool:
        return len(self._family(cc1, spawn)) > 1

    def leader_of(self, cc1: Cc1, spawn: Spawn) -> Cc1:
        """The first pass whose front end does as this one's, which may be this one."""
        family = self._family(cc1, spawn)
        return self._passes[family[0]] if len(family) > 1 else cc1

    def leaders(self, passes: Sequence[Cc1], spawn: Spawn) -> Iterator[Cc1]:
        """Those that need a front end of their own."""
        return (each for each in passes if self.leader_of(each, spawn).processor == each.processor)

    def adopt(self, cc1: Cc1, module: str, outcome: Outcome, leaders_module: str, spawn: Spawn) -> Outcome | Declined:
        """Write what the pass's own front end would. `outcome` is that of its leader's."""
        leader = self.leader_of(cc1, spawn)
        is_leader = leader.processor == cc1.processor
        stderr = outcome.stderr if is_leader else reworded(outcome.stderr, leader, cc1.processor_as_spelt)
        if stderr is None or (outcome.status and not is_leader):
            return Declined("a diagnostic would be worded otherwise")
        if outcome.status:
            return outcome
        try:
            write_chunks(module, [retargeted(map_file(leaders_module), leader.processor, cc1.processor)])
        except FormatError as error:
            return Declined(str(error))
        _, preprocessor = self._preprocess(cc1.processor, spawn)
        for name in ("-dependency-file", "-dependency-dot"):
            if cc1.has(name):
                write_chunks(cc1.value(name), [map_file(preprocessor.value(name))])
        self._context.tally("front ends", reused=not is_leader)
        return outcome._replace(stderr=stderr)

    def _family(self, cc1: Cc1, spawn: Spawn) -> list[str]:
        """Each test costs more than the one before."""
        own = cc1.processor
        family = [each for each in self._commands if self._commands[each] == self._commands.get(own)]
        if len(family) > 1:
            family = [each for each in family if self._probe(each, spawn) == self._probe(own, spawn)]
        if len(family) > 1:
            tokens, _ = self._preprocess(own, spawn)
            family = [each for each in family if self._preprocess(each, spawn)[0] == tokens]
        return family

    def _preprocess(self, processor: str, spawn: Spawn) -> tuple[str, Cc1]:
        """A digest of the tokens, which is unique if the processor shows in them, and the command that printed them."""

        def run() -> tuple[str, Cc1]:
            preprocessor = self._passes[processor].with_outputs(self._context.scratch_path).preprocessor()
            outcome = spawn(preprocessor.job("compare tokens"))
            said = reworded(outcome.stderr, preprocessor, "any")
            if outcome.status or said is None or not _stands_for_any_processor(outcome.stdout, processor):
                return processor, preprocessor
            return digest(outcome.stdout) + digest(said), preprocessor

        return self._preprocessed.get(processor, run)

    def _probe(self, processor: str, spawn: Spawn) -> object:
        """The features by which clang allows builtins. From clang 23 on, only a precompiled header lists them."""

        def run() -> object:
            machine = self._passes[processor].keeping(lambda each: each.name in _MACHINE)
            probe = machine.plus("-emit-pch", "-o", "-")._replace(source=os.devnull).job("compare features")
            store, key = self._context.store, key_of(self._context.digests.of_tool(machine.clang), probe.argv[1:])
            if known := store and store.get(_KIND, key):
                return known
            if not (features := precompiled_header.target_features(memoryview(spawn(probe).stdout))):
                return processor
            if store:
                store.put(_KIND, key, features)
            return features

        return self._features.get(processor, run)


def reworded(stderr: bytes, old: Cc1, new: str) -> bytes | None:
    """One processor's diagnostics as another's with the same tokens, or None if that is not certain."""
    stderr = stderr.replace(
        encode(f" when compiling for {old.processor_as_spelt}."), encode(f" when compiling for {new}.")
    )
    # Equal tokens may come from macros that are defined on other lines.
    return None if encode(old.processor) in stderr or b"expanded from " in stderr else stderr


def _stands_for_any_processor(text: bytes, processor: str) -> bool:
    """If so, a processor with the same text and features gets the same IR."""
    if any(word in text for word in (encode(processor), *_ASKS_FOR_PROCESSOR)):
        return False
    return all(re.fullmatch(b"|".join(_PLAIN_PRAGMAS), each) for each in set(re.findall(rb"#pragma (.*)", text)))


def _command_key(cc1: Cc1) -> str:
    """What is equal in a family: the front end's command without its outputs and processor, and the generation."""
    arguments = cc1.front_end("").arguments
    common = (each for each in arguments if each.option.names is not Names.OUTPUT)
    return key_of(cc1.processor[:-2], [each.words for each in common if each.value != cc1.processor_as_spelt])
