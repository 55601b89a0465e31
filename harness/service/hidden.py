"""The dialogues of a hidden test: one round of each, since a history holds earlier references."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path

from harness.data.rows import letters
from harness.dialogue import Dialogue, Round
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.models.replay import read_replies
from harness.store.journal import write_json
from harness.store.reader import RESULTS, Run

_QUOTABLE = 16
"""The fewest letters of a quotation. Shorter texts, such as "ok", recur by chance."""
_PUNCTUATION = re.compile(r"[\W_]+")
_PLAIN_QUALIFIERS = ("", "exact checks only")
"""The qualifiers that are known to hold no word of the data."""

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Excerpt(Dialogue):
    """A dialogue up to the only round that is asked for."""

    @classmethod
    def up_to(cls, asked: Round, scored: bool = True) -> Excerpt:
        """Cut a dialogue at a round. Without `scored`, leave off its reference and candidates."""
        dialogue, scored = asked.dialogue, scored and asked.reference is not None
        return replace(
            cls(**{field.name: getattr(dialogue, field.name) for field in fields(Dialogue)}),
            turns=dialogue.turns[: asked.position + scored],
            candidates=dialogue.candidates[: asked.number - (not scored)],
            open_ended=not scored,
        )

    def rounds(self) -> Iterator[Round]:
        yield list(Dialogue.rounds(self))[-1]


def pick_rounds(dialogues: Iterable[Dialogue]) -> list[Round]:
    """Pick a round of each dialogue by its words alone, so that every server picks the same.

    A round is dropped if another's history continues it, as in logs kept at growing lengths.
    """
    rounds = []
    for dialogue in dialogues:
        every = list(dialogue.rounds())
        scored = [round_ for round_ in every if round_.reference is not None] or every
        rounds.append(scored[int(fingerprint(dialogue.turns), 16) % len(scored)])
    shown = {round_.history[: end + 1] for round_ in rounds for end in range(round_.position)}
    return [r for r in rounds if r.reference is None or Excerpt.up_to(r).turns not in shown]


def normalised(text: str) -> str:
    """Reduce a text to what stays however it is spaced, capitalised or punctuated."""
    return _PUNCTUATION.sub("", spelt := letters(text)) or spelt


def shown_by(rounds: Iterable[Round]) -> set[str]:
    """Return every instruction and turn in these rounds' prompts, normalised."""
    texts = {
        text for r in rounds for text in (r.dialogue.instruction, *(t.text for t in r.history))
    }
    return set(map(normalised, texts)) - {""}


def find_leaks(references: Collection[str], shown: Iterable[str]) -> dict[str, set[str]]:
    """Map each shown text to the references that it is or quotes. All are normalised."""
    whole, found = set(references), {}
    by_start: dict[str, list[str]] = {}
    for reference in whole:
        if len(reference) >= _QUOTABLE:
            by_start.setdefault(reference[:_QUOTABLE], []).append(reference)
    for text in shown:
        quoted = {
            reference
            for start in range(len(text) - _QUOTABLE + 1)
            for reference in by_start.get(text[start : start + _QUOTABLE], ())
            if text.startswith(reference, start)
        }
        if held := quoted | (whole & {text}):
            found[text] = held
    return found


def refuse_references(predictions: Path) -> None:
    """Refuse a column of references, since checking it would confirm a guess or quote one."""
    for row in read_replies(predictions):
        if row.reference:
            raise InputError(
                f"{predictions}, line {row.line}: a hidden test takes no reference column."
            )


def withhold_remarks(run: Run) -> None:
    """Move the metrics' own remarks, which may quote a dialogue, from the results to the log.

    Whatever reads the run later, be it a comparison or any leaderboard, then has none to show.
    """
    metrics = {}
    for name, found in run.results.metrics.items():
        plain = found.qualifier in _PLAIN_QUALIFIERS
        for remark in found.notes if plain else [found.qualifier, *found.notes]:
            log.info("Job %s, %s: %s", run.path.parent.name, name, remark)
        qualifier = found.qualifier if plain else "with a caveat that the organiser has"
        metrics[name] = found.model_copy(update={"notes": [], "qualifier": qualifier})
    if metrics != run.results.metrics:
        write_json(run.path / RESULTS, run.results.model_copy(update={"metrics": metrics}))
