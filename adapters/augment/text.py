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
    """The text's words and common punctuation, without any character that the format reserves."""
    return " ".join(_TOKEN.findall(_folded(text)))


def words(text: str) -> tuple[str, ...]:
    """The text's words, by which texts are compared whatever their case or punctuation."""
    return tuple(re.findall(_WORD, _folded(text)))


def closed(text: str) -> str:
    return text if text.endswith(_ENDS) or not text else f"{text} ."


def sentences(text: str) -> list[str]:
    """The text's sentences, each in ConvAI2's manner and with a closing mark."""
    parts = re.split(r"(?<=[.!?]) (?![.!?])", styled(text))
    return [closed(part.lstrip(",;: ")) for part in parts if words(part)]


def finished_lines(text: str) -> list[str]:
    """The stretches that end in both a sentence's end and a line break."""
    ends = [0, *(match.end() for match in _LINE_END.finditer(text))]
    return [text[start:end] for start, end in pairwise(ends)]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().translate(_APOSTROPHES)
