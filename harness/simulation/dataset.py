"""A task's dialogues with their words taken out, for a model and a simulated user to fill in.

Every dialogue has the same rounds from the start, whatever becomes of it. A simulated run therefore
has the shape of a replayed one, and two of them pair up turn by turn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Self

from harness.dialogue import Dialogue, Round, Turn
from harness.metric import Case
from harness.task import Dataset


class LiveRound(Round):
    """The agent's turns are its own, so they are no references."""

    __slots__ = ()

    @property
    def reference(self) -> None:
        return None


@dataclass(frozen=True)
class SimulatedDataset(Dataset):
    recorded: Dataset = field(kw_only=True)

    @classmethod
    def of(cls, recorded: Dataset, rounds: int) -> Self:
        def blank(dialogue: Dialogue) -> Dialogue:
            turns = (Turn("user", ""), Turn("agent", "")) * rounds
            turns = turns[1:] if agent_opens(dialogue) else turns
            return replace(dialogue, turns=turns, candidates=(), open_ended=False)

        dialogues = tuple(map(blank, recorded.everything))
        return cls(dialogues, recorded.origin, recorded.files, recorded.limit, recorded=recorded)

    @cached_property
    def rounds(self) -> tuple[Round, ...]:
        return tuple(LiveRound(d, r.number, r.position) for d in self.dialogues for r in d.rounds())

    @cached_property
    def dialogue_hashes(self) -> dict[str, str]:
        return self.recorded.dialogue_hashes


def agent_opens(dialogue: Dialogue) -> bool:
    """Whether the agent has the first word in the data. An empty turn is not one."""
    return next((speaker for speaker, text in dialogue.turns if text), "agent") == "agent"


def by_dialogue(cases: Sequence[Case]) -> Iterator[list[Case]]:
    return (list(group) for _, group in groupby(cases, lambda case: case.sample.dialogue_id))


def played(cases: Sequence[Case], unsaid: str = "") -> list[Case]:
    """The cases, in dialogues that hold what has been said, and `unsaid` in every other turn."""
    filled = []
    for rounds in by_dialogue(cases):
        turns = []
        for round_, sample in rounds:
            if round_.position:
                turns.append(Turn("user", sample.user or unsaid))
            turns.append(Turn("agent", sample.response or unsaid))
        dialogue = replace(rounds[0].round.dialogue, turns=tuple(turns))
        filled += [Case(replace(round_, dialogue=dialogue), sample) for round_, sample in rounds]
    return filled
