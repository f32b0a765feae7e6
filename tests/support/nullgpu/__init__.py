"""The real HIP runtime on a pretend GPU. README.md says what that proves and what it does not."""

from pathlib import Path

MI250X = "gfx90a:sramecc+:xnack-"


def launcher(gpu: str, log: Path) -> list[str]:
    """The words to put in front of a command."""
    return [str(Path(__file__).with_name("nullgpu")), "--gpu", gpu, "--log", str(log)]


def launched_kernels(log: Path) -> list[str]:
    """In launch order, without the runtime's own helper kernels."""
    return [line.split()[1] for line in log.read_text().splitlines() if line.startswith("dispatch ")]
