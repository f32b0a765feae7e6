"""Finds kernels and functions by a part of their names, and shortens names that are too long to read."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum

from hipcc_py.bundler.base.demangle import brief, demangle, without_last_group
from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.base.symbol_names import stable_name

_GAP = "..."
_NAMESPACE = re.compile(r"(?:\b\w+|\(anonymous namespace\))::")
_WORD = re.compile(r"\w+")
_GAPS = re.compile(r"\.\.\.(?:, \.\.\.)+")
_MOST_CANDIDATES = 20


class Fit(IntEnum):
    """How well a name fits what was asked for. Only those that fit best count."""

    NONE = 0
    PART_OF_SYMBOL = 1
    PART = 2
    WHOLE_FUNCTION = 3
    WHOLE_KERNEL = 4


class AmbiguousName(Error):
    def __init__(self, where: str, name: str, candidates: Iterable[str]) -> None:
        self._where, self._name = where, name
        self.candidates = sorted(candidates)
        super().__init__(self.message())

    def message(self, width: int | None = None) -> str:
        """With names shortened to `width`, if that is given."""
        short = shortened(self.candidates, width) if width else {}
        lines = [short.get(each, each) for each in self.candidates[:_MOST_CANDIDATES]]
        if len(self.candidates) > len(lines):
            lines.append(f"and {len(self.candidates) - len(lines)} more")
        heading = f"{self._where}: '{self._name}' fits {len(self.candidates)} names; give more of one of them:"
        return "\n  ".join([printable(heading), *lines])


def not_found(where: str, name: str) -> Error:
    cause = f"no kernel is called {name}, and no kernel or function has that in its name"
    return Error(printable(f"{where}: {cause}; `inspect --kernels` lists the kernels"))


def fit(wanted: str, mangled: str, is_kernel: bool) -> Fit:
    """A whole name may lack its namespace, template arguments and parameters. In a part, `...` stands for anything."""
    name = demangle(mangled)
    if wanted in (mangled, stable_name(mangled)) or _is_whole(wanted, name):
        return Fit.WHOLE_KERNEL if is_kernel else Fit.WHOLE_FUNCTION
    parts = wanted.replace(" ", "").split(_GAP)
    if _holds(name, parts) or ("::" in name and _holds(_NAMESPACE.sub("", name), parts)):
        return Fit.PART
    return Fit.PART_OF_SYMBOL if wanted in mangled else Fit.NONE


def is_ambiguous(best: Fit, names: Collection[str]) -> bool:
    """A whole name stands for all of its overloads, and a part must lead to one."""
    return best < Fit.WHOLE_FUNCTION and len(names) > 1


def _is_whole(wanted: str, name: str) -> bool:
    if wanted.partition("<")[0].partition("(")[0] not in name:  # as for most; the rest takes longer
        return False
    short = brief(name.removesuffix(" const"))
    bare = without_last_group(short, "<>")
    text = wanted.replace(" ", "")
    forms = (form.replace(" ", "") for form in (name, short, bare, bare.rpartition(" ")[2]))
    return any(form == text or form.endswith(f"::{text}") for form in forms)


def _holds(name: str, parts: Iterable[str]) -> bool:
    name, position = name.replace(" ", ""), 0
    for part in parts:
        position = name.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return True


def shortened(names: Iterable[str], width: int) -> dict[str, str]:
    """A form of each name that fits `width`, or comes as near as it can while it differs from the others' forms.

    Parameters go first, then namespaces, and then the template arguments that most of the names have in common.
    """
    forms = {name: brief(name) for name in names}
    forms = _where_distinct(forms, {name: name for name in forms})
    plain = {name: _plain(form) if len(form) > width else form for name, form in forms.items()}
    forms = _where_distinct(plain, forms)
    uses = Counter(word for form in forms.values() for word in set(_WORD.findall(form)))
    for room in (4 * width, 2 * width, width * 3 // 2, width):  # each keeps the last one's form where it must
        cut = {name: _without_common_arguments(form, uses, room) for name, form in forms.items()}
        forms = _where_distinct(cut, forms)
    return forms


def _plain(name: str) -> str:
    return _NAMESPACE.sub("", name).replace(" >", ">")


def _where_distinct(short: dict[str, str], long: dict[str, str]) -> dict[str, str]:
    counts = Counter(short.values())
    return {name: form if counts[form] == 1 else long[name] for name, form in short.items()}


def _without_common_arguments(name: str, uses: Counter[str], width: int) -> str:
    """Template arguments give way to `...`, but for those that lead to the rarest word."""
    if len(name) <= width or not (words := list(_WORD.finditer(name, max(0, name.find("<"))))):
        return name
    rarest = min(words, key=lambda word: uses[word[0]]).start()
    spans = [(start, end) for start, end in _arguments(name) if end - start > len(_GAP) and not start <= rarest < end]

    def commonness(span: tuple[int, int]) -> tuple[int, int]:
        return min((uses[word] for word in _WORD.findall(name, *span)), default=0), span[0]

    def without_first(count: int) -> str:
        kept, position = [], 0
        for start, end in sorted(spans[:count]):
            if start >= position:  # not inside the last one
                kept.append(name[position:start])
                position = end
        return _GAPS.sub(_GAP, _GAP.join([*kept, name[position:]]))

    spans.sort(key=commonness, reverse=True)
    return without_first(bisect_left(range(len(spans)), True, key=lambda count: len(without_first(count)) <= width))


def _arguments(name: str) -> Iterator[tuple[int, int]]:
    """Where each template argument or parameter starts and ends, at any depth."""
    starts: list[int] = []
    for mark in re.finditer(r"[<(]|, | ?[>)]", name):
        if mark[0] not in "<(":
            if not starts:  # as in operator>
                continue
            yield starts.pop(), mark.start()
        if mark[0] in ("<", "(", ", "):
            starts.append(mark.end())
