"""Reads the steps of clang's new offload driver, the default from clang 23.

It packages device code into offload binaries, and leaves all linking to `clang-linker-wrapper`. That program's line is
its own options, then `--linker-path=`, then the linker's line, then a few more of its own.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence

from .steps import File, Kind, Step, Use, Word, with_files

_PACKAGERS = ("llvm-offload-binary", "clang-offload-packager")
_WRAPPER, _LINKER = "clang-linker-wrapper", "--linker-path="
_IMAGE = re.compile(r"(--image=file=)(.*)(,triple=.*)", re.DOTALL)
_TRAILING_OPTION = re.compile(r"--|-verbose|--?compress|--?compression-level=.*|--wrapper-jobs=.*")
_DEVICE_OPTION = re.compile(r"--device-(compiler|linker)=(?:([^-=][^=]*)=)?(.*)", re.DOTALL)


def read_new_driver_step(argv: Sequence[str]) -> Step | None:
    program = os.path.basename(argv[0])
    words = with_files(argv, {"-o": Use.OUTPUT})
    if any(name in program for name in _PACKAGERS):
        return Step(Kind.PACKAGE, list(map(_as_image, words)))
    if _WRAPPER in program and any(word.startswith(_LINKER) for word in argv):
        return Step(Kind.DEVICE_LINK if "--emit-fatbin-only" in argv else Kind.HOST_LINK, words)
    return None


def is_wrapped(step: Step) -> bool:
    return step.kind in (Kind.DEVICE_LINK, Kind.HOST_LINK) and _WRAPPER in step.program


def unwrapped(link: Step) -> Step:
    """The host link alone."""
    start = next(place for place, word in enumerate(link.argv) if word.startswith(_LINKER))
    words = (word for word in link.words[start + 1 :] if not _TRAILING_OPTION.fullmatch(str(word)))
    return link._replace(words=[link.argv[start].removeprefix(_LINKER), *words])


def device_link_command(link: Step, triple: str) -> list[str]:
    """The clang command, without processor and files, by which the wrapper would link device code."""
    command = [os.path.join(os.path.dirname(link.argv[0]), "clang"), "--no-default-config", f"--target={triple}"]
    for match in filter(None, map(_DEVICE_OPTION.fullmatch, link.argv)):
        command += ["-Xlinker", match[3]] if match[1] == "linker" else [match[3]]
    return command


def link_per_target(package: Step, link: Step, scratch_path: Callable[[str], str]) -> Iterator[Step]:
    """A package and a link for each target. Given all, the wrapper generates their code one after another."""
    images = package.files(Use.INPUT)
    for image in images:
        packaged, target = scratch_path("image.out"), re.findall(r",arch=([^,]*)", image.after)[0]
        words = [word for word in package.words if word == image or word not in images]
        yield package._replace(words=words).with_path(Use.OUTPUT, packaged)
        own = link.moved(package.outputs[0], packaged).with_path(Use.OUTPUT, scratch_path("target.hipfb"))
        others = {f"--should-extract={each}" for each in link.values_after("--should-extract=") if each != target}
        yield own._replace(words=[word for word in own.words if word not in others], target=target)


def _as_image(word: Word) -> Word:
    match = _IMAGE.fullmatch(word) if isinstance(word, str) else None
    return File(Use.INPUT, match[2], match[1], match[3]) if match else word
