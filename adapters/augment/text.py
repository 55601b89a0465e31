"""Text in ConvAI2's manner: lower case, with spaces around punctuation."""

import re
import unicodedata
from itertools import pairwise

_WORD = r"\d+(?:[.,]\d+)+|[^\W_]+(?:'[^\W_]+)*"
_TOKEN = re.compile(rf"{_WORD}|[.,!?;:$%&]")
_ENDS = (".", "!", "?")
_LINE_END = re.compile("[.!?][\"'*\u201d \r]*\n")
_APOSTROPHES = str.maketrans("\u2018\u2019\u02bc", "'''")


def styled(text: str) -> str:
    """Only words and common punctuation are kept, so nothing is left that the format reserves."""
    return " ".join(_TOKEN.findall(_folded(text)))


def words(text: str) -> tuple[str, ...]:
    """What is compared: a change of case, spacing or punctuation is no change."""
    return tuple(re.findall(_WORD, _folded(text)))


def closed(text: str) -> str:
    return text if text.endswith(_ENDS) or not text else f"{text} ."


def sentences(text: str) -> list[str]:
    """Each is styled and closed."""
    parts = re.split(r"(?<=[.!?]) (?![.!?])", styled(text))
    return [closed(part.lstrip(",;: ")) for part in parts if words(part)]


def finished_lines(text: str) -> list[str]:
    """The stretches that end in both a sentence's end and a line break."""
    ends = [0, *(match.end() for match in _LINE_END.finditer(text))]
    return [text[start:end] for start, end in pairwise(ends)]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().translate(_APOSTROPHES)
