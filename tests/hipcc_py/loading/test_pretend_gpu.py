"""The pretend GPU, under whole programs."""

from tests.support.sandbox import GFX90A


def test_launch_just_before_the_exit_is_logged(box):
    # After the pause the packet processor polls slowly, so the program ends before its next look.
    source = """
        extern "C" int usleep(unsigned);
        KERNEL(first) {}
        KERNEL(last) {}
        int main() { LAUNCH(first); hipDeviceSynchronize(); usleep(400000); LAUNCH(last); }
    """
    box.compile(GFX90A, k=source)
    box.hipcc("k.o -o prog")
    assert box.launch("prog").kernels == ["first", "last"]
