"""Finds the device code in any file.

    for binary in binaries(path):                  # a folder, wheel or archive gives several
        for place in binary.places():              # each bundle, or what stands for one
            for entry in place.device_entries():   # each target
                CodeObject(entry.payload)

Nothing is copied but the one compressed bundle in hand, and mapped pages are given back along the way,
so memory does not grow with the file.
"""

from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.binary import map_file, release_pages
from hipcc_py.bundler.base.errors import Error, FormatError
from hipcc_py.bundler.base.limits import MAX_NAME_SIZE, Allowance, Tally
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.offload.bundle import DEVICE_KINDS

from .carriers import CARRIERS
from .file_view import FileView, PackagedArchives
from .place import Place


def open_binary(path: str) -> "Binary":
    """One file that is no container."""
    return Binary(map_file(path), path)


class Binary(FileView):
    """A program, library, object, bundle or code object, and the device code in it."""

    def __init__(
        self,
        data: memoryview,
        name: str,
        parts: tuple[str, ...] = (),
        error: Error | None = None,
        allowance: Allowance | None = None,
        packaged_archives: PackagedArchives | None = None,
    ) -> None:
        super().__init__(data, name, parts, allowance, packaged_archives)
        self.error = error
        """Why the file, or the container that this stands for, could not be read. `places` raises it."""

    def for_gpus(self, gpus: Sequence[TargetId]) -> "Binary":
        """The same file, but with no kpack archive opened that these GPUs would not open."""
        narrowed = Binary(self.data, self.name)
        vars(narrowed).update(vars(self), gpus=gpus)  # with all that has been read so far
        return narrowed

    def places(self) -> Iterator[Place]:
        """Every bundle, in file order. A damaged one is among them; damage to the file itself is a FormatError."""
        if self.error:
            raise self.error
        if bitcode.is_for_another_maker(self.data):
            return
        if self.host:
            self.host.require_whole()
        tally = Tally("the bundles", len(self.data))
        for carrier in CARRIERS.values():
            for place in carrier.find(self):
                # kpack archives keep their own tally.
                tally.add(place.bundle.size if place.is_final and place.form != "kpack" else 0)
                if any(len(entry.id) > MAX_NAME_SIZE for entry in place.bundle.entries):
                    raise FormatError(f"a bundle entry's ID is longer than the limit of {MAX_NAME_SIZE} bytes")
                # SYCL, CUDA and OpenMP keep code for other makers' devices in the same kinds of section.
                is_shared_form = place.form in ("sections", "offload-binary") and not place.damage
                if not is_shared_form or any(e.kind in DEVICE_KINDS or "amd" in e.id for e in place.device_entries()):
                    yield place
                release_pages(self.data)
