"""Chooses the questions with known answers that are asked on forks, and the rounds to ask in."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

from harness.character.checks.statements import (
    StatedFact,
    merged,
    name_given,
    sheet_facts,
    sheet_statements,
    statements_in,
)
from harness.dialogue import Dialogue, Fact, Round

EVERY, EVERY_RECORDED = 5, 10
"""Rounds between probes by default."""
MAX_FOUND = 4
"""The most facts that are taken from a sheet, from the user's turns, and from the bot's own."""

Kind = Literal["character", "user", "own"]


class Probe(NamedTuple):
    """A fact to ask about: the character's, one that the user told, or the bot's own answer."""

    kind: Kind
    fact: Fact


def is_probed(round_: Round, last: int, every: int | None) -> bool:
    """Whether a round is the first, the last, or a whole number of steps from the first."""
    step = every or (EVERY if round_.dialogue.live else EVERY_RECORDED)
    return round_.number == last or (round_.number - 1) % step == 0


def probes_of(dialogue: Dialogue) -> list[Probe]:
    """The dialogue's probes: its character's facts, and what can be read from its text."""
    given = dialogue.character.facts
    probes = [Probe("user" if fact.told_in else "character", fact) for fact in given]
    if given and not dialogue.live:
        return probes
    kinds = {probe.kind for probe in probes}
    stated = sheet_statements(dialogue.sheet, dialogue.character.name)
    if "character" not in kinds:
        facts = sheet_facts(dialogue.sheet, dialogue.character.name)[:MAX_FOUND]
        probes += [Probe("character", fact) for fact in facts]
    if "user" not in kinds:
        probes += islice(_told_by_user(dialogue), MAX_FOUND)
    return [*probes, *islice(_own_answers(dialogue, stated), MAX_FOUND)]


def _told_by_user(dialogue: Dialogue) -> Iterator[Probe]:
    """What the user says of themselves. If they change it, either answer is right."""
    told = [(found, r.number) for r in dialogue.rounds() for found in statements_in(r.query)]
    first = {found.subject: number for found, number in reversed(told)}
    for found in merged([found for found, _ in told]):
        question = found.question(about_asker=True)
        yield Probe("user", Fact((question,), found.sentence, found.accept, first[found.subject]))


def _own_answers(dialogue: Dialogue, stated: tuple[StatedFact, ...]) -> Iterator[Probe]:
    """What the bot first says of itself, where its sheet says nothing."""
    settled = {statement.subject for statement in stated}
    for round_ in dialogue.rounds():
        if round_.position >= len(dialogue.turns):
            return
        reply = dialogue.turns[round_.position].text
        for found in merged(statements_in(reply) or name_given(round_.query, reply)):
            if found.subject not in settled:
                settled.add(found.subject)
                question = f"I forget what you told me. {found.question()}"
                yield Probe("own", Fact((question,), found.sentence, found.accept, round_.number))
