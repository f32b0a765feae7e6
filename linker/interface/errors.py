"""Defines how a link says what is wrong: a summary, every offender, and the cure."""

from collections.abc import Iterable

from hipcc_py.bundler.base.errors import Error


def report(summary: str, offenders: Iterable[str], cure: str) -> str:
    return "\n".join([summary, *(f"    {offender}" for offender in dict.fromkeys(offenders)), f"  {cure}"])


class LinkError(Error):
    """A link that cannot keep the promise. It holds one report per problem."""

    def __init__(self, *reports: str) -> None:
        super().__init__(*reports)

    def __str__(self) -> str:
        return "\n".join(self.args)


def raise_all(reports: Iterable[str]) -> None:
    """End a pass: stop the link if the pass found anything."""
    if found := list(dict.fromkeys(reports)):
        raise LinkError(*found)
