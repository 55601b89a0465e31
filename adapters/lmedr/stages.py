"""Which examples each step takes: in every epoch, entailed pairs first and then dialogues."""

from collections.abc import Iterator, Sequence
from itertools import islice
from math import ceil
from random import Random
from typing import Any, NamedTuple

from harness.dialogue import Dialogue, Request
from harness.training.schedule import Schedule

DISTRACTORS = 4
PAIRS_PER_TURN = 4
"""The paper's batches are of 64 pairs and of 16 turns."""


class Entailment(NamedTuple):
    premise: str
    hypothesis: str


class TrainingTurn(NamedTuple):
    """A turn to learn."""

    request: Request
    replies: tuple[str, ...]
    """Distractors, and then the reference."""


def turns_of(dialogue: Dialogue) -> list[TrainingTurn]:
    return [TrainingTurn(r.request(), r.candidates) for r in dialogue.rounds() if r.candidates]


def with_few_distractors(turn: TrainingTurn, random: Random) -> TrainingTurn:
    *others, reference = turn.replies
    drawn = random.sample(others, min(DISTRACTORS, len(others)))
    return turn._replace(replies=(*drawn, reference))


class TwoStageSchedule(Schedule):
    """A schedule over `pairs` entailments, followed by the dialogues' turns in their order."""

    pairs: int = 0

    def epoch_steps(self, examples: int) -> int:
        return sum(self._stage_steps(examples))

    def batches(self, examples: Sequence[Any]) -> Iterator[list[Any]]:
        """Yield each step's examples. If `max_steps` cuts an epoch, both its stages shrink."""
        random, left = Random(self.seed), self.steps(len(examples))
        first, second = self._stage_steps(len(examples))
        dialogues: dict[str, list[TrainingTurn]] = {}
        for turn in examples[self.pairs :]:
            dialogues.setdefault(turn.request.key[0], []).append(turn)
        while left:
            steps = min(left, first + second)
            early = min(ceil(steps * first / (first + second)), steps - 1)
            pairs = iter(random.sample(examples[: self.pairs], self.pairs))
            for _ in range(early):
                yield list(islice(pairs, self.batch_size * PAIRS_PER_TURN))
            # A dialogue's turns stay together, so that one pass over its persona serves them all.
            shuffled = random.sample(list(dialogues.values()), len(dialogues))
            turns = (with_few_distractors(turn, random) for turns in shuffled for turn in turns)
            for _ in range(steps - early):
                yield list(islice(turns, self.batch_size))
            left -= steps

    def _stage_steps(self, examples: int) -> tuple[int, int]:
        turns = examples - self.pairs
        return ceil(self.pairs / (self.batch_size * PAIRS_PER_TURN)), ceil(turns / self.batch_size)


SCHEDULE = TwoStageSchedule(learning_rate=8e-6, batch_size=16, epochs=20)
