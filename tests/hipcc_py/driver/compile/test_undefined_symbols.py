"""Device code that needs another file's symbol, without -fgpu-rdc."""

from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, TINY
from tests.support.toolchains import on_every_toolchain


@on_every_toolchain
def test_error_names_the_flag_once(box):
    box.write("variable.hip", "extern __device__ int limit; KERNEL(k) { *out = limit; }")
    box.write("function.hip", "__device__ int limit(); KERNEL(k) { *out = limit(); }")
    for call in ("-c variable.hip", "--genco variable.hip", "--offload-arch=gfx906 function.hip"):
        message = box.hipcc_error(f"{TINY} {GFX90A} {call}")
        assert_mentions(message, "limit")
        assert message.count("without -fgpu-rdc") == 1
