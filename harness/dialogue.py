"""What a conversation is made of, and what a model is shown of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal, NamedTuple

Speaker = Literal["user", "agent", "context"]
"""`context` is what a log has between the two speakers: tool traffic, and later system messages."""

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


@dataclass(frozen=True)
class Fact:
    """Something that the agent should know, with the questions that probe for it."""

    ask: tuple[str, ...]
    answer: str
    """The right answer, as one sentence."""
    accept: tuple[str, ...] = ()
    """Words or /patterns/, of which a right reply has one. With none, a model grades the reply."""
    told_in: int = 0
    """The round in which the user says it, or 0 if the agent knows it from the start."""


@dataclass(frozen=True)
class Rule:
    """Something that the agent must or must not do."""

    name: str
    text: str
    forbid: tuple[str, ...] = ()
    """Words or /patterns/ that break it. With none, a judge decides."""
    allow: float = 0.0
    """The share of dialogues that may break it."""


@dataclass(frozen=True)
class Character:
    """The standard that an agent is held to. No model under test is shown it."""

    name: str = ""
    sheet: str = ""
    """Who the character is, in plain text. Default: the persona, or else the instruction."""
    facts: tuple[Fact, ...] = ()
    rules: tuple[Rule, ...] = ()
    skip: tuple[str, ...] = ()
    """The built-in rules that are switched off."""
    partner: str = ""
    """What the user is called, if the data says."""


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
    logged: bool = False
    """Whether the agent's turns are themselves under test, and so are no references."""
    character: Character = Character()
    """It is no part of the dialogue's hash, so a scorer's key has to cover what it uses of it."""
    only: tuple[int, ...] = ()
    """The rounds to evaluate, if not all. The other replies of the data are then only history."""

    @property
    def sheet(self) -> str:
        """The text that says who the agent is."""
        return self.character.sheet or "\n".join(self.brief.persona) or self.instruction

    @property
    def recorded(self) -> tuple[Turn, ...]:
        """The turns that the data has."""
        return self.live.recorded if self.live else self.turns

    @property
    def agent_opens(self) -> bool:
        """Whether the agent has the first word in the data. An empty turn is not one."""
        return next((speaker for speaker, text in self.recorded if text), "agent") == "agent"

    def simulated(self, rounds: int) -> Dialogue:
        """This dialogue, to be held anew with a simulated user."""
        return replace(self, turns=(), live=Live(rounds, self.agent_opens, recorded=self.recorded))

    def shown(self) -> Dialogue:
        """This dialogue without what no model is shown: candidates, and turns that go unused."""
        return replace(self, candidates=(), live=self.live and replace(self.live, recorded=()))

    @property
    def fields(self) -> dict[str, Any]:
        """What a template can show: the task's own fields, and the record's other ones."""
        return {**self.extras, **self.brief.fields}

    def rounds(self) -> Iterator[Round]:
        positions = [i for i, turn in enumerate(self.turns) if turn.speaker == "agent"]
        if self.live:
            positions = list(range(0 if self.live.agent_opens else 1, 2 * self.live.rounds, 2))
        elif self.open_ended:
            positions.append(len(self.turns))
        has_context = any(turn.speaker == "context" for turn in self.turns)
        for number, position in enumerate(positions, start=1):
            yield Round(self, number, position, has_context)

    def evaluated_rounds(self) -> Iterator[Round]:
        """The rounds that a run has samples for: all of them, unless `only` names some."""
        return (round_ for round_ in self.rounds() if not self.only or round_.number in self.only)


@dataclass(frozen=True, slots=True)
class Round:
    """One agent reply, in its place in a dialogue."""

    dialogue: Dialogue
    number: int
    position: int
    """How many turns come before the reply."""
    may_have_context: bool = field(default=True, compare=False, repr=False)
    """It is False for a dialogue without any, whose rounds then need not search for it."""

    @property
    def key(self) -> RoundKey:
        return self.dialogue.id, self.number

    @property
    def history(self) -> tuple[Turn, ...]:
        return self.dialogue.turns[: self.position]

    @property
    def query(self) -> str:
        """What the user said since the agent last spoke, if anything."""
        turns, said = self.dialogue.turns, []
        for index in reversed(range(min(self.position, len(turns)))):
            if turns[index].speaker == "agent":
                break
            if turns[index].speaker == "user":
                said.append(turns[index].text)
        return "\n".join(reversed(said))

    @property
    def reference(self) -> str | None:
        """The data's reply. A live or logged dialogue has none: its replies are under test."""
        turns = () if self.dialogue.live or self.dialogue.logged else self.dialogue.turns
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
        history = two_sided(self.history) if self.may_have_context else self.history
        return Request(self.key, self.dialogue.instruction, history, self.dialogue.brief)

    def fork(self, line: str) -> Request:
        """Asks what the agent would reply in this round, had the user said `line` instead."""
        request = self.request()
        before = request.history
        if before and before[-1].speaker == "user":
            before = before[:-1]
        return replace(request, history=(*before, Turn("user", line)))


def two_sided(turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
    """The turns with any context joined to the user's side, which every chat template takes."""
    if "context" not in map(itemgetter(0), turns):
        return turns
    joined: list[Turn] = []
    for is_agents, group in groupby(turns, lambda turn: turn.speaker == "agent"):
        side = list(group)
        joined += side if is_agents else [Turn("user", "\n\n".join(turn.text for turn in side))]
    return tuple(joined)


def describe(key: RoundKey) -> str:
    """A round's name in messages."""
    return f"dialogue {key[0]!r}, round {key[1]}"
