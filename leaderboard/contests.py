"""Judges' and raters' choices between two runs, from the votes that lie in the runs' folders."""

import logging
from collections.abc import Iterator, Sequence

from harness.comparison.pairwise.pair import digest
from harness.comparison.pairwise.preferences import summarise
from harness.comparison.pairwise.votes import Votes, vote_files
from harness.errors import InputError
from harness.report.preferences import heading, note, table

from .entries import Entry
from .model import Contest, Panel
from .privacy import redacted

log = logging.getLogger(__name__)


def contests(entries: Sequence[Entry], others: Sequence[Entry]) -> Iterator[Contest]:
    """Those stored with `entries`, if the other run is on the board as well."""
    pairs: dict[frozenset[str], list[Votes]] = {}
    for path in (path for entry in entries for path in vote_files(entry.run)):
        try:
            votes = Votes.read(path)
        except InputError as error:
            log.warning("Skipping some votes: %s", error)
        else:
            pairs.setdefault(frozenset(votes.runs), []).append(votes)
    if not pairs:
        return
    names = {digest(entry.run): entry.name for entry in [*others, *entries]}
    for runs, stored in pairs.items():
        if len(runs) == 2 and runs <= names.keys():
            stored.sort(key=lambda votes: (not votes.judge, votes.judge))
            first, second = stored[0].runs
            aligned = [votes.seen_from(first) for votes in stored]
            for votes in aligned:
                yield _contest(names[first], names[second], votes, aligned)


def _contest(first: str, second: str, votes: Votes, everyone: Sequence[Votes]) -> Contest:
    found = summarise(votes, everyone)
    # A board is made to be published, and raters have not agreed to that.
    found = found.model_copy(update={"raters": [f"#{n + 1}" for n in range(len(found.raters))]})
    found = found.model_validate(redacted(found.model_dump()))
    columns, rows = table(found, "A", "B")
    panel = Panel(
        title=f"{first} (A) against {second} (B)",
        note=f"{heading(found)}. {note(found)}",
        columns=columns,
        rows=rows,
    )
    return Contest(first=first, second=second, preferences=found, panel=panel)
