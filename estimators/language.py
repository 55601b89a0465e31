"""Tells text that is not English, about which the scorers' models could only guess."""

from collections.abc import Iterable
from itertools import islice

_PLAIN_LEAD = 15.0
"""Short English such as "ok lol" often ranks below another language, but seldom by this much."""
_LATIN_ENDS = "\u0250"
_SAMPLED_TEXTS = 40


def is_foreign(text: str, amid_foreign: bool = False) -> bool:
    """Whether the text is plainly not English.

    Text that is too short to tell passes for English, unless it stands `amid_foreign` text.
    """
    import py3langid

    latin = [letter < _LATIN_ENDS for letter in text if letter.isalpha()]
    if 2 * sum(latin) < len(latin):
        return True
    if not amid_foreign and (text.istitle() or not latin):  # names and numbers
        return False
    scores: dict[str, float] = dict(py3langid.rank(text.lower()))
    others = max(score for language, score in scores.items() if language != "en")
    return others - scores["en"] >= (0 if amid_foreign else _PLAIN_LEAD)


def mostly_foreign(texts: Iterable[str]) -> bool:
    """Whether a sheet or a conversation is in another language, judged by its start."""
    sample = list(islice(texts, _SAMPLED_TEXTS))
    return is_foreign("\n".join(sample).lower())
