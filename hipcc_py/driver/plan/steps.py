"""Defines a step: one command of clang's plan, which knows its kind and which of its words are files.

So a file is moved by its place in the command, and never by replacing text: an output may be named `gfx90a`.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn


class Kind(Enum):
    DEVICE_PASS = auto()
    HOST_PASS = auto()
    PACKAGE = auto()  # puts device code into an offload binary
    BUNDLE = auto()
    DEVICE_LINK = auto()
    HOST_LINK = auto()
    OTHER = auto()  # runs after all that comes before it


class Use(Enum):
    INPUT = auto()
    EMBEDDED = auto()  # an input that a host pass only copies into its object
    OUTPUT = auto()
    DEPFILE = auto()
    SIDE_OUTPUT = auto()  # passes that share one take turns


class File(NamedTuple):
    """A word that holds a path."""

    use: Use
    path: str
    before: str = ""
    after: str = ""

    def __str__(self) -> str:
        return self.before + self.path + self.after


Word = str | File
Perform = Callable[[Job, Spawn], Outcome]


class Step(NamedTuple):
    kind: Kind
    words: Sequence[Word]
    target: str = ""  # the target ID, if the step is for one
    perform: Perform | None = None

    @property
    def argv(self) -> list[str]:
        return list(map(str, self.words))

    @property
    def program(self) -> str:
        return os.path.basename(str(self.words[0]))

    @property
    def is_pass(self) -> bool:
        return self.kind in (Kind.DEVICE_PASS, Kind.HOST_PASS)

    @property
    def inputs(self) -> list[str]:
        return self.paths(Use.INPUT, Use.EMBEDDED)

    @property
    def outputs(self) -> list[str]:
        return self.paths(Use.OUTPUT)

    def files(self, *uses: Use) -> list[File]:
        return [word for word in self.words if isinstance(word, File) and word.use in uses]

    def paths(self, *uses: Use) -> list[str]:
        return [file.path for file in self.files(*uses)]

    def has(self, *options: str) -> bool:
        return any(option in self.words for option in options)

    def values_after(self, prefix: str) -> list[str]:
        return [word.removeprefix(prefix) for word in self.words if isinstance(word, str) and word.startswith(prefix)]

    def with_options(self, *words: Word) -> "Step":
        """A pass with more options."""
        return self._replace(words=[*self.words[:2], *words, *self.words[2:]])

    def with_path(self, use: Use, path: str) -> "Step":
        """The step with `path` for each file of this use."""
        return self._with(self.files(use), path)

    def moved(self, old: str, new: str) -> "Step":
        """The step with `new` wherever it reads or writes `old`."""
        return self._with([file for file in self.files(Use.INPUT, Use.EMBEDDED, Use.OUTPUT) if file.path == old], new)

    def followed_by(self, finish: Callable[[Job, Outcome], Outcome]) -> "Step":
        """The step, whose outcome then goes through `finish`."""
        return self._replace(perform=lambda job, spawn: finish(job, job._replace(perform=self.perform).run(spawn)))

    def _with(self, files: Sequence[File], path: str) -> "Step":
        words = (word._replace(path=path) if isinstance(word, File) and word in files else word for word in self.words)
        return self._replace(words=list(words))


def own_step(kind: Kind, title: str, perform: Perform, inputs: Iterable[str], output: str) -> Step:
    """A step that hipcc-py does itself."""
    files = [*(File(Use.INPUT, path) for path in inputs), File(Use.OUTPUT, output)]
    return Step(kind, ["hipcc-py", f"({title})", *files], perform=perform)


def final_outputs(steps: Sequence[Step]) -> list[str]:
    """The files that the plan exists to make. A step with no output of its own changes its input in place."""
    consumed = {path for step in steps if step.outputs for path in step.inputs}
    return [path for step in steps for path in step.outputs if path not in consumed and path != "-"]


def as_jobs(steps: Sequence[Step]) -> Iterator[Job]:
    """The jobs of one plan, whose inputs and outputs are the edges of its graph."""
    written: list[str] = []
    barriers: list[str] = []
    for step in steps:
        inputs = [*step.inputs, *barriers, *(written if step.kind is Kind.OTHER else ())]
        outputs = [*step.outputs, *step.paths(Use.DEPFILE, Use.SIDE_OUTPUT)]
        if step.kind is Kind.OTHER and not outputs:  # it may change any file, so every later job waits for it
            barriers += (outputs := [f"<after step {len(written)}>"])
        written += outputs
        yield Job(step.argv, inputs, outputs, label=_label(step), perform=step.perform)


def _label(step: Step) -> str:
    if step.is_pass:
        return f"compile for {step.target.partition(':')[0] or 'the host'}"
    return f"link for {step.target}" if step.kind is Kind.DEVICE_LINK and step.target else ""


def with_files(words: Sequence[Word], options: dict[str, Use]) -> list[Word]:
    """The words, with the values of these options marked. An option that ends in `=` is joined to its value."""
    marked = list(words)
    joined = tuple(option for option in options if option.endswith("="))
    for place, word in enumerate(marked):
        if not isinstance(word, str):
            continue
        if word.startswith(joined):
            option = next(filter(word.startswith, joined))
            marked[place] = File(options[option], word.removeprefix(option), option)
        elif word in options and place + 1 < len(marked):
            marked[place + 1] = File(options[word], str(marked[place + 1]))
    return marked
