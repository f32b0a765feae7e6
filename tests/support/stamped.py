"""Many different -fgpu-rdc objects from one compile: names of equal length are swapped in its bytes."""

from typing import NamedTuple

from tests.support.sandbox import RDC, TINY, Sandbox

SINK = 99999  # the number of the functions that `main.o` defines, for references that lead nowhere
FIRST = 0  # the member that `main.o` calls

_TEMPLATE = """
    extern "C" {
    void host_CALL1(), host_CALL2();
    __device__ int device_CALL3(), device_CALL4();
    void host_OWNER() { host_CALL1(); host_CALL2(); }
    __attribute__((noinline)) __device__ int device_OWNER() { return device_CALL3() + device_CALL4(); }
    }
    KERNEL(kernel_OWNER) {}
"""
_MAIN = f"""
    extern "C" {{
    void host_{FIRST:05}();
    void host_{SINK}() {{}}
    __device__ int device_{SINK}() {{ return 0; }}
    }}
    int main(int count, char **) {{ if (count > 9) host_{FIRST:05}(); }}
"""


class Member(NamedTuple):
    number: int
    host_calls: tuple[int, int] = (SINK, SINK)
    device_calls: tuple[int, int] = (SINK, SINK)

    @property
    def kernel(self) -> str:
        return f"kernel_{self.number:05}"

    def stamp(self, template: bytes) -> bytes:
        numbers = (self.number, *self.host_calls, *self.device_calls)
        for blank, number in zip((b"OWNER", b"CALL1", b"CALL2", b"CALL3", b"CALL4"), numbers, strict=True):
            template = template.replace(blank, b"%05d" % number)
        return template


def build_template(box: Sandbox) -> None:
    """Makes `template.o` and `main.o`. Debian's hipcc puts no ID into them, which would have to be swapped too."""
    box.write("template.hip", _TEMPLATE)
    box.write("main.hip", _MAIN)
    box.debian_hipcc(f"{TINY} {RDC} -c template.hip main.hip")
