"""The dialogues of a hidden test: one round of each, since a history holds earlier references."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harness.data.predictions import read_predictions
from harness.dialogue import Dialogue, Round, Turn
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.task import Dataset


@dataclass(frozen=True, slots=True)
class Excerpt(Dialogue):
    """A dialogue up to the only round that is asked for."""

    def rounds(self) -> Iterator[Round]:
        yield list(Dialogue.rounds(self))[-1]


def one_round_each(dataset: Dataset) -> Dataset:
    excerpts = [_excerpt(dialogue) for dialogue in dataset.everything]
    # Logs often hold one conversation several times, at growing lengths.
    shown: set[tuple[Turn, ...]] = {
        round_.history[: end + 1]
        for excerpt in excerpts
        for round_ in excerpt.rounds()
        for end in range(round_.position)
    }
    kept = (excerpt for excerpt in excerpts if excerpt.open_ended or excerpt.turns not in shown)
    origin = "unofficial" if dataset.origin in ("official", "unverified") else dataset.origin
    return replace(dataset, everything=tuple(kept), origin=origin)


def refuse_references(predictions: Path) -> None:
    """Checking such a column against the data would confirm a guess, or quote the answer."""
    for row in read_predictions(predictions):
        if row.reference:
            raise InputError(
                f"{predictions}, line {row.line}: a hidden test takes no reference column."
            )


def _excerpt(dialogue: Dialogue) -> Excerpt:
    rounds = list(dialogue.rounds())
    rounds = [round_ for round_ in rounds if round_.reference is not None] or rounds
    # The words alone decide, so that every task and server that has this dialogue asks for the
    # same round. Otherwise one's history would answer the other's question.
    asked = rounds[int(fingerprint(dialogue.turns), 16) % len(rounds)]
    return Excerpt(
        dialogue.id,
        dialogue.instruction,
        dialogue.turns[: asked.position + 1],
        dialogue.brief,
        dialogue.candidates[: asked.number],
        open_ended=asked.reference is None,
    )
