"""Text in ConvAI2's manner: lower case, with spaces around punctuation."""

import re
import unicodedata

_WORD = r"\d+(?:[.,]\d+)+|[^\W_]+(?:'[^\W_]+)*"
_TOKEN = re.compile(rf"{_WORD}|[.,!?;:$%&]")
_ENDS = (".", "!", "?")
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


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower().translate(_APOSTROPHES)
