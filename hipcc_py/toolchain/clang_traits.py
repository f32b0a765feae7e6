"""Lists what each version of clang does, where that cannot be read from its plan. The next clang is a look at each row.

AMD's builds branch between upstream's releases, so whatever the plan shows is taken from the plan: which offload
driver runs, how targets are spelt, and how lld is told of xnack and sramecc.
"""

NEWEST_TESTED = 24


class _Versions:
    """A trait of the clangs from `first` to `last`."""

    def __init__(self, first: int = 0, last: int | None = None) -> None:
        self._first, self._last = first, last

    def __get__(self, traits: "ClangTraits", _: type) -> bool:
        return self._first <= traits.major <= (self._last or traits.major)


class ClangTraits:
    def __init__(self, major: int) -> None:
        self.major = major

    # -dumpdir says where .dwo and .gcno files go (D149193).
    has_dumpdir = _Versions(17)
    # A unit's fat binary and handle have its cuid in their names (llvm-project#81700).
    names_fat_binary_by_cuid = _Versions(19)
    # The cuid is a hash of the source's real path, and not of the path as spelt.
    hashes_real_path = _Versions(last=19)
    # The new driver's record of a managed variable holds its pointer (llvm-project#123437).
    records_managed_pointers = _Versions(20)
    # --no-offload-new-driver chooses the classic driver. Clang 24 only warns of it.
    has_both_drivers = _Versions(19, 23)
    # HIP takes the new driver unless told otherwise (llvm-project#123359).
    defaults_to_new_driver = _Versions(23)
    # XRay's flags may follow -Xarch_host. Earlier clangs then ignore them (test_host_flags.py).
    has_xray_for_host = _Versions(22)
    # A program whose host alone is profiled aborts at its exit, when it reads the GPU's counters (test_host_flags.py).
    aborts_without_device_counters = _Versions(23, 23)
    # At -O0, lld keeps functions that were linked away, and crashes in its register usage analysis (test_cases.py).
    lld_crashes_at_level_0 = _Versions(last=21)
    # We write an -fgpu-rdc object as its bundler would (test_like_hipcc.py).
    has_known_bundler = _Versions(15, 22)
    # That bundler writes each entry's triple with four fields (D145770).
    bundles_four_field_triples = _Versions(17)
    # Precompiling the toolchain's headers changes nothing but the time (test_differential.py).
    precompiles_faithfully = _Versions(15, NEWEST_TESTED)
    # -fkeep-inline-functions generates every function. -femit-all-decls now gives their held-back errors instead.
    keeps_inline_functions = _Versions(24)
    # A front end and then a back end on its IR give the object of one pass (test_sweep.py).
    splits_passes_faithfully = _Versions(15, NEWEST_TESTED)
    # A back end links device libraries as a front end does (D152391), and kernels can be cut out of its IR.
    generates_apart = _Versions(19, NEWEST_TESTED)
    # -ir-dump-directory takes what -print-before prints. Standard error has no buffer, and is ten times as slow.
    dumps_ir_to_files = _Versions(19)
