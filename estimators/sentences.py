"""Splits text into sentences and passages that fit a model, and compares their words."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.util.text import SENTENCE_GAP

_LONGEST_SENTENCE = 400
_LONGEST_PASSAGE = 700
"""In characters. A passage, a user's turn and a sentence together fit a window of 512 tokens."""

_END = re.compile(rf"{SENTENCE_GAP}|\n|\Z")
_PIECE = re.compile(rf"\S.{{0,{_LONGEST_SENTENCE - 1}}}(?!\S)|\S{{1,{_LONGEST_SENTENCE}}}")
_BOLD = re.compile(r"\*{2,}")
_STAGE_DIRECTION = re.compile(r"\([^()]*\)|\*[^*\n]+\*")
_STEM = 5
_EMPTY_WORDS = frozenset(
    """i me my mine we our us you your yours it its he she they them his her their that this those
    these there here one ones a an the and or but so if of to in on at for with about as from by is
    am are was were be been being do does did have has had will would can could should not no yes
    yeah yep nope nah oh ok okay well wow haha lol hi hello hey too very really just also either
    neither though much lot never ever before what how why when like good great cool nice awesome
    fun sure sorry hear heard see know think thanks thank sounds right bad pretty interesting s t m
    ve d ll re don didn haven doesn isn wasn won all some any more course actually glad
    """.split()  # noqa: SIM905
)

FIRST_PERSON = re.compile(r"\b(i|my|me|mine|we|our|im|ive)\b", re.IGNORECASE)


class ReplyPart(NamedTuple):
    """A part of a reply."""

    quote: str
    """Exactly as the reply has it."""
    text: str
    """Without its stage directions and emphasis."""


def sentences(text: str) -> list[str]:
    """The text's sentences. One that is too long for a model comes in pieces."""
    return [text[span] for span in _spans(text)]


def spoken_sentences(reply: str) -> list[ReplyPart]:
    """What a reply says aloud, sentence by sentence."""
    spoken = _spoken(reply)
    return [_excerpt(reply, spoken, span) for span in _spans(spoken)]


def spoken_passages(reply: str) -> list[ReplyPart]:
    """What a reply says aloud, in runs of sentences that a model can read at once."""
    spoken = _spoken(reply)
    return [_excerpt(reply, spoken, span) for span in _runs(list(_spans(spoken)))]


def ending(text: str) -> str:
    """The last sentences of a user's turn, as many as a model can read beside a reply."""
    spans = list(_spans(text))
    starts = (span.start for span in spans if spans[-1].stop - span.start <= _LONGEST_SENTENCE)
    return text[next(starts) : spans[-1].stop] if spans else ""


def is_question(sentence: str) -> bool:
    return sentence.rstrip("\"”!' ").endswith("?")


def words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[a-z0-9]+", text.lower()))


def content_words(text: str) -> list[str]:
    """The words that could state a fact, which "that's cool" has none of."""
    return [word for word in words(text) if word not in _EMPTY_WORDS]


def stems(text: str) -> set[str]:
    return {word[:_STEM] for word in content_words(text)}


def overlap(text: str, others: set[str], given: str) -> float:
    """The share of the stems of `text`, those of `given` aside, that are among `others`."""
    new = stems(text) - stems(given)
    return len(new & others) / max(len(new), 1)


def _spans(text: str) -> Iterator[slice]:
    start = 0
    for end in _END.finditer(text):
        for piece in _PIECE.finditer(text, start, end.start()):
            if any(map(str.isalnum, piece[0])):
                yield slice(piece.start(), piece.start() + len(piece[0].rstrip()))
        start = end.end()


def _runs(spans: Sequence[slice]) -> list[slice]:
    runs: list[slice] = []
    for span in spans:
        if runs and span.stop - runs[-1].start <= _LONGEST_PASSAGE:
            runs[-1] = slice(runs[-1].start, span.stop)
        else:
            runs.append(span)
    return runs


def _spoken(reply: str) -> str:
    """The reply with spaces in place of stage directions, unless they are all of it."""
    plain = _BOLD.sub(_blank, reply)
    spoken = _STAGE_DIRECTION.sub(_blank, plain)
    return spoken if any(map(str.isalnum, spoken)) else plain


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _excerpt(reply: str, spoken: str, span: slice) -> ReplyPart:
    return ReplyPart(reply[span], " ".join(spoken[span].split()))
