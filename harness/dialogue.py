"""What a conversation is made of, and what a model is shown of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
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
    """The structured facts from which a dialogue's instruction is written, such as a persona."""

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
class Live:
    """How a dialogue is held anew, so that the agent lives with its own replies."""

    rounds: int
    agent_opens: bool = False
    script: tuple[str, ...] = ()
    """The user's line in each round. Without a script, the run's user policy speaks."""
    recorded: tuple[Turn, ...] = ()
    """The data's turns. They identify the dialogue, and never enter the conversation."""


@dataclass(frozen=True, slots=True)
class Dialogue:
    """A conversation to evaluate a model on, with what the agent is told beforehand."""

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
    live: Live | None = None
    """If it is set, `turns` is empty until the conversation has been held."""

    @property
    def recorded(self) -> tuple[Turn, ...]:
        """The turns that the data has."""
        return self.live.recorded if self.live else self.turns

    @property
    def agent_opens(self) -> bool:
        """Whether the agent has the first word in the data. An empty turn is not one."""
        return next((speaker for speaker, text in self.recorded if text), "agent") == "agent"

    def simulated(self, rounds: int) -> "Dialogue":
        """This dialogue, to be held anew with a simulated user."""
        return replace(self, turns=(), live=Live(rounds, self.agent_opens, recorded=self.recorded))

    def shown(self) -> "Dialogue":
        """This dialogue without what no model is shown: candidates, and turns that go unused."""
        return replace(self, candidates=(), live=self.live and replace(self.live, recorded=()))

    @property
    def fields(self) -> dict[str, Any]:
        """What a template can show: the task's own fields, and the record's other ones."""
        return {**self.extras, **self.brief.fields}

    def rounds(self) -> Iterator["Round"]:
        positions = [i for i, turn in enumerate(self.turns) if turn.speaker == "agent"]
        if self.live:
            positions = list(range(0 if self.live.agent_opens else 1, 2 * self.live.rounds, 2))
        elif self.open_ended:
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
        """The data's reply. A live dialogue's replies are the agent's own, so it has none."""
        turns = () if self.dialogue.live else self.dialogue.turns
        return turns[self.position].text if self.position < len(turns) else None

    @property
    def candidates(self) -> tuple[str, ...]:
        candidates = () if self.dialogue.live else self.dialogue.candidates
        return candidates[self.number - 1] if self.number <= len(candidates) else ()

    @property
    def scripted(self) -> str | None:
        """The user's line in this round, if the dialogue follows a script."""
        live = self.dialogue.live
        return live.script[self.number - 1] if live and live.script else None

    def request(self) -> Request:
        return Request(self.key, self.dialogue.instruction, self.history, self.dialogue.brief)

    def fork(self, line: str) -> Request:
        """Asks what the agent would reply in this round, had the user said `line` instead."""
        before = self.history
        if before and before[-1].speaker == "user":
            before = before[:-1]
        return replace(self.request(), history=(*before, Turn("user", line)))


def describe(key: RoundKey) -> str:
    """A round's name in messages."""
    return f"dialogue {key[0]!r}, round {key[1]}"
