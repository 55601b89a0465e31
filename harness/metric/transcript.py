"""Puts what was said in a run back into its dialogues."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from harness.dialogue import Turn
from harness.metric import Case

Conversation = list[Case]
"""The rounds of one dialogue."""


def by_dialogue(cases: Sequence[Case]) -> Iterator[Conversation]:
    return (list(group) for _, group in groupby(cases, lambda case: case.sample.dialogue_id))


def with_transcripts(cases: Sequence[Case], unsaid: str = "") -> list[Case]:
    """The cases, with what has been said as the turns of each live dialogue.

    `unsaid` stands for each turn that is still to come.
    """
    filled = []
    for talk in by_dialogue(cases):
        if (dialogue := talk[0].round.dialogue).live:
            dialogue = replace(dialogue, turns=transcript(talk, unsaid))
            talk = [Case(replace(round_, dialogue=dialogue), sample) for round_, sample in talk]
        filled += talk
    return filled


def transcript(talk: Conversation, unsaid: str = "") -> tuple[Turn, ...]:
    """The turns of a live conversation so far."""
    turns = []
    for round_, sample in talk:
        if round_.position:
            turns.append(Turn("user", sample.user or round_.scripted or unsaid))
        turns.append(Turn("agent", sample.response or unsaid))
    return tuple(turns)
