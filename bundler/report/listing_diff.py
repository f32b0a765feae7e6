"""Compares two listings of a function. Labels get their new numbers on both sides, so renumbering is no difference."""

from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

from .listing import ListingLine

_MOST_PAIRS = 4_000_000  # of lines, in a stretch that is compared thoroughly: about a second's work

_Pair = tuple[int, int]  # the numbers of an old line and of the new one that it became


def diff_listings(old: Sequence[ListingLine], new: Sequence[ListingLine]) -> list[str]:
    """The hunks of a unified diff."""
    pairs = list(_align([line.text for line in old], [line.text for line in new]))
    renamed = _same_labels([(old[first], new[second]) for first, second in pairs])
    before = [line.show(renamed.get(line.label, f"{line.label}.old")) for line in old]
    after = [line.show(line.label) for line in new]
    same = [(first, second) for first, second in pairs if before[first] == after[second]]
    lines = []
    for hunk in _Aligned(same, len(old), len(new)).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        lines.append(f"@@ -{old_start + 1},{old_end - old_start} +{new_start + 1},{new_end - new_start} @@")
        for tag, old_start, old_end, new_start, new_end in hunk:
            if tag == "equal":
                lines += (f" {each}" for each in before[old_start:old_end])
            else:
                lines += (f"-{each}" for each in before[old_start:old_end])
                lines += (f"+{each}" for each in after[new_start:new_end])
    return lines


def _align(old: list[str], new: list[str]) -> Iterator[_Pair]:
    """difflib is quick because it anchors on rare lines. Unrolled loops have none, so they get a second look."""
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal":
            yield from zip(range(old_start, old_end), range(new_start, new_end), strict=True)
        elif 0 < (old_end - old_start) * (new_end - new_start) <= _MOST_PAIRS:
            thorough = SequenceMatcher(None, old[old_start:old_end], new[new_start:new_end], autojunk=False)
            for first, second, size in thorough.get_matching_blocks():
                yield from ((old_start + first + step, new_start + second + step) for step in range(size))


def _same_labels(pairs: Sequence[tuple[ListingLine, ListingLine]]) -> dict[int | None, int | None]:
    """Two labels are the same if they stand at the same place; failing that, if the same branch leads to them."""
    renamed: dict[int | None, int | None] = {}
    taken = set()
    for before, after in sorted(pairs, key=lambda pair: bool(pair[0].text)):
        if before.label not in renamed and after.label not in taken:
            renamed[before.label] = after.label
            taken.add(after.label)
    return renamed


class _Aligned(SequenceMatcher[str]):
    """Lends difflib's grouping into hunks to lines that are matched already."""

    def __init__(self, pairs: Sequence[_Pair], old_size: int, new_size: int) -> None:
        super().__init__()
        self._blocks: list[Match] = []
        for first, second in pairs:
            last = self._blocks[-1] if self._blocks else None
            if last and (last.a + last.size, last.b + last.size) == (first, second):
                self._blocks[-1] = last._replace(size=last.size + 1)
            else:
                self._blocks.append(Match(first, second, 1))
        self._blocks.append(Match(old_size, new_size, 0))

    def get_matching_blocks(self) -> list[Match]:
        return self._blocks
