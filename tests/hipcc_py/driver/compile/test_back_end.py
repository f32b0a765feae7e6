"""The back end as a job of its own, cached by its IR."""

import pytest

from hipcc_py.bundler.llvm.bit_patching import vbr6
from hipcc_py.bundler.llvm.text_search import assembly_may_read_files
from tests.support.cached_compiles import assert_same_with_cache
from tests.support.splitting import reuse
from tests.support.toolchains import CLANG_19, ROCM_7, on_toolchains

pytestmark = on_toolchains(CLANG_19, ROCM_7)
FLAGS = "--offload-arch=gfx90a -MD -Wall"
SOURCE = """
    #include <hip/hip_runtime.h>
    __global__ void k(int *p) {{
      {}
      for (int i = 0; p[i] > 3; i++) p[i + 9] += {};
    }}
    int host() {{ int unused; return {}; }}
"""


@pytest.fixture(autouse=True)
def own_cache(box):
    box.variables["HIPCC_PY_CACHE"] = str(box.folder.parent / "cache")


def reused_back_ends(box):
    return reuse(box.hipcc(f"{FLAGS} -c a.hip -o a.o --hipcc-time").stderr, "back ends")[0]


def test_edit_of_one_side_reuses_the_back_end_of_the_other(box):
    for device, host, reused in ((1, 1, 0), (1, 2, 1), (2, 2, 1), (3, 3, 0)):
        box.write("a.hip", SOURCE.format("", device, host))
        assert reused_back_ends(box) == reused
    assert_same_with_cache(box, FLAGS)


def test_pragma_that_turns_a_warning_of_the_back_end_on_again_is_obeyed(box):
    box.write("strict/strict.h", '#pragma clang diagnostic error "-Wattribute-warning"')
    used = '__attribute__((warning("no"))) void old(); void use() { old(); }'
    box.write("a.hip", f"#include <strict.h>\n{used}")
    assert assert_same_with_cache(box, f"{FLAGS} -Istrict -Wno-attribute-warning")[0].status == 1


@pytest.mark.parametrize("directive", [".incbin", '.INC" "BIN'])
def test_file_that_assembly_reads_is_read_again(box, directive):
    box.write("a.hip", f'#ifndef __HIP_DEVICE_COMPILE__\nasm(".data; {directive} \\"blob\\"; .text");\n#endif')
    for text in ("first blob", "other blob"):
        box.write("blob", text)
        box.hipcc(f"{FLAGS} -c a.hip")
        assert text.encode() in (box / "a.o").read_bytes()


def test_directive_is_found_at_any_bit_and_a_path_is_not():
    for shift in range(8):
        for before in range(1 << shift):
            for text in (b'.incbin "a"', b'.InCbIN "a"', b'.iNCluDe "a"', b"/include/a.h", b"::includes<int>"):
                bits = (vbr6(text).value << shift | before).to_bytes(32, "little")
                assert assembly_may_read_files(memoryview(bits)) == text.startswith(b".")


def test_type_named_like_a_directive_leaves_the_back_end_cached(box):
    """rocPRIM's types are named after lambdas in /usr/include."""
    box.write("my/include/a.h", "auto idle = [] {};\ntemplate <class F> struct Outer { struct Inner { F *f; }; };")
    used = "void *address() { static Outer<decltype(idle)>::Inner inner; return &inner; }"
    for comment, reused in (("one", 0), ("two", 2)):
        box.write("a.hip", f'#include "my/include/a.h"\n{used} // {comment}')
        assert reused_back_ends(box) == reused


def test_warning_of_the_back_end_is_given_every_time(box):
    box.write("a.hip", SOURCE.format("#pragma clang loop unroll(full)", 1, 1))
    assert "loop not unrolled" in assert_same_with_cache(box, FLAGS, times=2)[0].diagnostics
