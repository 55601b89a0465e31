"""What a conversation is made of, and what a model is shown of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Speaker = Literal["user", "agent"]

RoundKey = tuple[str, int]
"""A dialogue's id and a round's number, which counts from 1."""


class Turn(NamedTuple):
    speaker: Speaker
    text: str


class Target(NamedTuple):
    """Where a proactive agent has to lead the conversation."""

    act: str
    topic: str
    domain: str


@dataclass(frozen=True)
class Brief:
    """The facts behind an instruction, for whatever needs them apart from its wording."""

    persona: tuple[str, ...] = ()
    """The agent's persona, in the pieces that the data gives: sentences or whole paragraphs."""
    target: Target | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    """The task's own fields, under the names that its instruction template uses."""


@dataclass(frozen=True, slots=True)
class Request:
    """Asks for the agent's next turn. It never holds the reference or the candidates."""

    key: RoundKey
    instruction: str
    history: tuple[Turn, ...]
    brief: Brief = field(default_factory=Brief)


@dataclass(frozen=True, slots=True)
class Dialogue:
    id: str
    instruction: str
    turns: tuple[Turn, ...]
    brief: Brief = field(default_factory=Brief)
    candidates: tuple[tuple[str, ...], ...] = ()
    """For each round, the replies to rank, with the reference last. Most data has none."""
    open_ended: bool = False
    """Whether the last turn, a user's, awaits a reply for which there is no reference."""
    group: str | None = None
    """Dialogues of one group, such as those of one character, are not independent evidence."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """The record's other fields, for templates and metrics.

    They may hold labels, so no request carries them, and they are no part of the dialogue's hash.
    """

    @property
    def fields(self) -> dict[str, Any]:
        """What a template can show: the task's own fields, and the record's other ones."""
        return {**self.extras, **self.brief.fields}

    def rounds(self) -> Iterator["Round"]:
        positions = [i for i, turn in enumerate(self.turns) if turn.speaker == "agent"]
        if self.open_ended:
            positions.append(len(self.turns))
        for number, position in enumerate(positions, start=1):
            yield Round(self, number, position)


@dataclass(frozen=True, slots=True)
class Round:
    """One agent reply, in its place in a dialogue."""

    dialogue: Dialogue
    number: int
    position: int
    """How many turns come before the reply."""

    @property
    def key(self) -> RoundKey:
        return self.dialogue.id, self.number

    @property
    def history(self) -> tuple[Turn, ...]:
        return self.dialogue.turns[: self.position]

    @property
    def reference(self) -> str | None:
        turns = self.dialogue.turns
        return turns[self.position].text if self.position < len(turns) else None

    @property
    def candidates(self) -> tuple[str, ...]:
        candidates = self.dialogue.candidates
        return candidates[self.number - 1] if self.number <= len(candidates) else ()

    def request(self) -> Request:
        return Request(self.key, self.dialogue.instruction, self.history, self.dialogue.brief)


def describe(key: RoundKey) -> str:
    """A round's name in messages."""
    return f"dialogue {key[0]!r}, round {key[1]}"
