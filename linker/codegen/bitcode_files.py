"""Writes device modules as files that LLVM's tools can read, when one is needed."""

from collections.abc import Iterable

from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.canonical_bitcode import canonical
from hipcc_py.linker.inputs.objects import DeviceModule
from hipcc_py.linker.interface.cache_keys import digest
from hipcc_py.linker.interface.protocols import Executor

from .lld_link import LldLink

_KIND = "digests"
_LARGE = 64 << 10


class BitcodeFiles:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._facts: dict[DeviceModule, tuple[str, int, bool]] = {}
        self._paths: dict[DeviceModule, str] = {}

    def digest(self, module: DeviceModule) -> str:
        return self._measured(module)[0]

    def size(self, module: DeviceModule) -> int:
        return self._measured(module)[1]

    def is_bitcode(self, module: DeviceModule) -> bool:
        return self._measured(module)[2]

    def path(self, module: DeviceModule) -> str:
        if module not in self._paths:
            self._paths[module] = self._executor.path(f"unit-{len(self._paths)}.bc")
            write_chunks(self._paths[module], [canonical(module.payload())])
        return self._paths[module]

    def inputs(self, link: LldLink, modules: Iterable[DeviceModule]) -> list[str]:
        """The files from which lld makes the code of these modules."""
        paths = list(map(self.path, modules))
        if link.mode_module:
            paths.append(self._executor.path(f"modes-{link.target}.bc"))
            write_chunks(paths[-1], [link.mode_module])
        return paths

    def _measured(self, module: DeviceModule) -> tuple[str, int, bool]:
        if module not in self._facts:
            payload = module.payload()
            self._facts[module] = self._canonical_digest(payload), len(payload), bitcode.is_bitcode(payload)
        return self._facts[module]

    def _canonical_digest(self, payload: memoryview) -> str:
        """Remembered for large modules, as finding the canonical form takes far longer than hashing."""
        plain, cache = digest(payload), self._executor.cache
        if cache is None or len(payload) < _LARGE:
            return digest(canonical(payload))
        if (known := cache.get(_KIND, plain)) is None:
            cache.put(_KIND, plain, known := digest(canonical(payload)).encode())
        return known.decode()
