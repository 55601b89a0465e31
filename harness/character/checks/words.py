"""Splits text into the words and sentences by which replies are compared."""

import re
import string
from collections.abc import Sequence
from functools import lru_cache

import regex

from harness.character.checks.patterns import LETTER, UNSPACED, fold
from harness.util.text import SENTENCE_GAP

_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
_WORD = regex.compile(rf"{LETTER}+|[{UNSPACED}]", regex.VERSION1)
_SHARES_OF_A_WORD = (
    (regex.compile(r"[\p{Han}\p{Hangul}]"), 0.5),
    (regex.compile(r"[\p{Hiragana}\p{Katakana}\u30fc]"), 0.3),
    (regex.compile(rf"[{UNSPACED}]"), 0.2),
)
_SENTENCE_END = re.compile(
    rf"(?<!\bMs\.)(?<!\bSt\.)(?<!\bProf\.){SENTENCE_GAP}|\n"
    r"|(?<=[\u3002\uff01\uff1f])(?![\u300d\u300f\u201d\uff09\uff01\uff1f])"
)
_OPENING = 40
"""Characters, enough to get past an "Ah, traveller!" at the start of a reply."""
_FUNCTION_WORDS = """
    a about after all also always am an and any are as at be because been but by can could d did do
    does for from get go had has have he her here him his how i if in into is it its just ll like m
    me more most much my no not now of on one or other our out re really s she so some t than that
    the their them then there these they this to too up us ve very was we well were what when where
    which who why will with would you your
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


def words_of(text: str) -> list[str]:
    """The text's words in lower case. In a script without spaces, each character is one."""
    if text.isascii():
        return text.encode().lower().translate(_PUNCTUATION).decode().split()
    found: list[str] = _WORD.findall(fold(text).casefold())
    return found


def length(words: Sequence[str]) -> float:
    """About how many English words would say as much. A character of Thai says less than one."""
    return len(words) if "".join(words).isascii() else sum(map(_share, words))


@lru_cache(maxsize=1 << 16)
def _share(word: str) -> float:
    return next((share for script, share in _SHARES_OF_A_WORD if script.match(word)), 1)


def plain(text: str) -> str:
    """The text's words alone, so that case, punctuation and spacing make no difference."""
    return " ".join(words_of(text))


def content_words(text: str) -> list[str]:
    """The words that say what a text is about."""
    return [word for word in words_of(text) if word not in FUNCTION_WORDS]


def sentences_of(text: str) -> list[str]:
    return [sentence for piece in _SENTENCE_END.split(text) if (sentence := piece.strip())]


def sentence_around(text: str, start: int, end: int) -> str:
    """The sentences of a text that a span lies in, exactly as the text has them."""
    first = max((found.end() for found in _SENTENCE_END.finditer(text, 0, start)), default=0)
    last = _SENTENCE_END.search(text, end)
    return text[first : last.start() if last else len(text)].strip()


def closest_sentence(text: str, topic: str) -> str:
    """The statement that shares most words with a topic, or else the text's first few words."""
    wanted, found = set(content_words(topic)), sentences_of(text)
    stated = [s for s in found if not s.endswith(("?", "\uff1f"))] or found
    best = max(stated, key=lambda s: len(wanted.intersection(words_of(s))), default="")
    if wanted.intersection(words_of(best)):
        return best
    return sentence_around(text, 0, _OPENING)


def word_forms(word: str) -> tuple[str, ...]:
    """An English word with its likely singular or plural."""
    return (
        (word, word.removesuffix("s")) if len(word) > 3 and word[-1] == "s" else (word, f"{word}s")
    )
