"""Replies with people's labels, in the one shape that every source of labels is read into."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.dialogue import Round, RoundKey
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.metric.tally import Floats, Ints
from harness.stats.layout import Layout, find_clusters
from harness.task import Dataset, Origin

Vote = bool | None
"""Whether one person found the reply at fault. None if they did not label it."""

_LABEL_BOTH = (
    "A blank counts as not labelled, so write 1 if a reply is at fault and 0 if it is fine."
)


class Scale(NamedTuple):
    """Which way a score points, and where it marks a reply as at fault."""

    higher_is_better: bool
    threshold: float | None
    inclusive: bool = False

    def suspicion(self, scores: Floats) -> Floats:
        """The scores, turned so that higher means more likely at fault."""
        return -scores if self.higher_is_better else scores

    def marks(self, scores: Floats) -> NDArray[np.bool_] | None:
        if self.threshold is None:
            return None
        past = self.suspicion(scores - self.threshold)
        return past >= 0 if self.inclusive else past > 0

    def __str__(self) -> str:
        if self.threshold is None:
            return ""
        side = "under" if self.higher_is_better else "over"
        return f"{self.threshold:g} or {side}" if self.inclusive else f"{side} {self.threshold:g}"


class Labelled(NamedTuple):
    """A reply in its round, with each person's vote."""

    round: Round
    reply: str
    votes: tuple[Vote, ...]
    published: Mapping[str, float | None] = {}
    """The scores that other systems gave it, if the data stores any."""


@dataclass(frozen=True)
class LabelledSet:
    """Labelled replies, dialogue by dialogue and round by round."""

    name: str
    title: str
    replies: Sequence[Labelled]
    origin: Origin = "custom"
    published: Mapping[str, Scale] = field(default_factory=dict)
    """How to read each system's stored scores."""
    notes: Sequence[str] = ()

    def subset(self, limit: int | None) -> LabelledSet:
        """The replies of `limit` dialogues. A hash picks them, as files may be sorted by label."""
        kept = set(sorted((d.id for d in self.dataset.dialogues), key=fingerprint)[:limit])
        return replace(self, replies=[r for r in self.replies if r.round.dialogue.id in kept])

    @cached_property
    def dataset(self) -> Dataset:
        return dataset_of((reply.round for reply in self.replies), self.origin)

    @cached_property
    def keys(self) -> list[RoundKey]:
        return [reply.round.key for reply in self.replies]

    @cached_property
    def votes(self) -> Floats:
        """A row for each reply and a column for each person: 1, 0, or NaN for no label."""
        votes = np.full((len(self.replies), max(len(r.votes) for r in self.replies)), np.nan)
        for row, reply in zip(votes, self.replies, strict=True):
            row[: len(reply.votes)] = np.array(reply.votes, np.float64)
        return votes[:, ~np.isnan(votes).all(axis=0)]

    @cached_property
    def faults(self) -> NDArray[np.bool_]:
        """Whether at least half of those who labelled each reply found it at fault."""
        return np.asarray(np.nanmean(self.votes, axis=1) >= 0.5)

    @cached_property
    def clusters(self) -> Ints:
        """Each reply's cluster. Copies of a dialogue share one, as do the dialogues of a group."""
        dialogues, hashes = self.dataset.dialogues, self.dataset.dialogue_hashes
        contents = [(hashes[d.id], d.instruction) for d in dialogues]
        return Layout.of(self.keys, find_clusters(contents, [d.group for d in dialogues])).clusters

    def require_both_classes(self) -> None:
        if not self.replies:
            raise InputError(f"{self.title} has no labelled replies.")
        if self.faults.all() or not self.faults.any():
            kind = "at fault" if self.faults[0] else "fine"
            advice = _LABEL_BOTH if self.origin == "custom" else "Use more dialogues."
            raise InputError(
                f"{self.title}: every labelled reply ({len(self.replies):,}) is {kind}, and "
                f"agreement needs both kinds. {advice}"
            )


def dataset_of(rounds: Iterable[Round], origin: Origin) -> Dataset:
    """The dialogues of these rounds, in which no other round is evaluated."""
    dialogues = []
    for _, group in groupby(rounds, lambda round_: round_.dialogue.id):
        own = list(group)
        dialogues.append(replace(own[0].dialogue, only=tuple(round_.number for round_ in own)))
    return Dataset(tuple(dialogues), origin)
