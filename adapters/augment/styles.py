"""The two ways to ask for a counterfactual sentence, and to read the answer."""

import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from harness.data.files import read_text
from harness.dialogue import Dialogue, Request, Turn

from .text import closed, finished_lines, sentences, words

_TASK = (
    "You are given the persona of speaker B, and a dialogue between A and B. Add exactly one "
    "counterfactual sentence to one of B's turns. A counterfactual sentence tells of something "
    "that did not happen, and often of what would have followed. It must be in B's voice, rest on "
    "B's persona, suit its place in the dialogue, and be new: do not reuse an earlier one. "
)
_NUMBERED = re.compile(
    r"\W*(?:b\W*)?(?:turn\W*)?(?:b\W*)?(\d{1,4})\b\W*(?:sentence\W*:)?(.*)", re.I | re.S
)
_SPOKEN = re.compile(r"^[\W\d]*?\b([AB])(?: ?\(turn \d+\))?\**:(.*)$", re.M)


class Reason(StrEnum):
    """Why a try was rejected."""

    NO_ANSWER = "the writer refused or failed"
    CUT_SHORT = "the answer ran into the token limit"
    UNREADABLE = "the answer was not in the form asked for"
    NO_SUCH_TURN = "there is no such turn"
    TURN_COUNT = "the number or order of turns changed"
    UNCHANGED = "nothing changed"
    OTHER_TURNS = "the other speaker's turn, or several turns, changed"
    REWORDED = "the turn's own words changed"
    NOT_ONE_SENTENCE = "not exactly one sentence"
    COPIED = "copies an example"
    REPEATED = "repeats another dialogue's sentence"
    FACTUAL = "the detector does not find it counterfactual"


class Edit(NamedTuple):
    round: int
    sentence: str
    reply: str
    """That round's whole new reply."""


class FewShotExample(NamedTuple):
    persona: list[str]
    turns: list[str]
    turn: int
    sentence: str


@cache
def examples() -> list[FewShotExample]:
    tables = tomllib.loads(read_text(Path(__file__).with_name("examples.toml")))
    return [FewShotExample(**table) for table in tables["example"]]


@dataclass(frozen=True)
class Style:
    """One way to ask for a sentence. Its functions take a dialogue's turns, A's first."""

    instruction: str
    max_new_tokens: int
    show: Callable[[Sequence[str]], str]
    write: Callable[[Sequence[str], Edit], str]
    """The answer of a writer that does just what it is asked."""
    read: Callable[[Sequence[str], str], Edit | Reason]

    @cached_property
    def shots(self) -> tuple[Turn, ...]:
        shots: list[Turn] = []
        for persona, turns, turn, sentence in examples():
            answer = self.write(turns, spliced(turns, turn, sentence))
            shots += [self._question(persona, turns), Turn("agent", answer)]
        return tuple(shots)

    def request(self, dialogue: Dialogue, attempt: int) -> Request:
        """The request for one try. Each has its own key, and so its own random numbers."""
        question = self._question(dialogue.brief.persona, [turn.text for turn in dialogue.turns])
        return Request((dialogue.id, attempt), self.instruction, (*self.shots, question))

    def _question(self, persona: Sequence[str], turns: Sequence[str]) -> Turn:
        lines = ["Persona:", *(f"- {sentence}" for sentence in persona), "Dialogue:"]
        return Turn("user", "\n".join([*lines, self.show(turns)]))


def spliced(turns: Sequence[str], round_: int, sentence: str) -> Edit:
    return Edit(round_, sentence, f"{closed(turns[2 * round_ - 1])} {sentence}".lstrip())


def _numbered(turns: Sequence[str]) -> str:
    return "\n".join(
        f"B (turn {index // 2 + 1}): {text}" if index % 2 else f"A: {text}"
        for index, text in enumerate(turns)
    )


def _read_sentence(turns: Sequence[str], answer: str) -> Edit | Reason:
    """Read `Turn N: sentence`. What a model adds on further lines is left out."""
    if not (match := _NUMBERED.match(answer)):
        return Reason.UNREADABLE
    round_, found = int(match[1]), sentences((*finished_lines(match[2]), match[2])[0])
    if not 1 <= round_ <= len(turns) // 2:
        return Reason.NO_SUCH_TURN
    return spliced(turns, round_, found[0]) if len(found) == 1 else Reason.NOT_ONE_SENTENCE


def _script(turns: Sequence[str]) -> str:
    return "\n".join(f"{speaker}: {text}" for speaker, text in zip(cycle("AB"), turns))


def _rewritten(turns: Sequence[str], edit: Edit) -> str:
    return _script([*turns[: 2 * edit.round - 1], edit.reply, *turns[2 * edit.round :]])


def _read_dialogue(turns: Sequence[str], answer: str) -> Edit | Reason:
    """Find the sentence that a rewritten dialogue adds. All else stays as the corpus has it."""
    if not (lines := _SPOKEN.findall(answer)):
        return Reason.UNREADABLE
    if "".join(speaker for speaker, _ in lines) != "AB" * (len(turns) // 2):
        return Reason.TURN_COUNT
    changed = [i for i, (_, text) in enumerate(lines) if words(text) != words(turns[i])]
    if not changed:
        return Reason.UNCHANGED
    if len(changed) > 1 or not changed[0] % 2:
        return Reason.OTHER_TURNS
    [index] = changed
    old, new, round_ = turns[index], sentences(lines[index][1]), index // 2 + 1
    for place, sentence in enumerate(new):
        before, after = " ".join(new[:place]), " ".join(new[place + 1 :])
        if words(before) + words(after) != words(old):
            continue
        if not after:
            return spliced(turns, round_, sentence)
        return Edit(round_, sentence, " ".join(new) if before else f"{sentence} {old}")
    kept = iter(words(lines[index][1]))
    return Reason.NOT_ONE_SENTENCE if all(w in kept for w in words(old)) else Reason.REWORDED


STYLES = {
    "splice": Style(
        _TASK + 'Answer in one line, as "Turn N: sentence", with the number of the turn that the '
        "sentence is to follow, and nothing else.",
        max_new_tokens=80,
        show=_numbered,
        write=lambda _, edit: f"Turn {edit.round}: {edit.sentence}",
        read=_read_sentence,
    ),
    "rewrite": Style(
        _TASK + "Answer with the whole dialogue, one turn to a line, and nothing else. Keep every "
        "turn, and change no other word.",
        max_new_tokens=1024,
        show=_script,
        write=_rewritten,
        read=_read_dialogue,
    ),
}
