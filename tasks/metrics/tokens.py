"""Splits text into words as the papers do, after fitting any script to their ASCII tokenisers."""

import re
import string
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import chain

from harness.data.typesetting import untypeset
from harness.metric import Case
from harness.task import Dataset
from harness.util.imports import forgotten, hidden

NLTK = "case:lower|tok:punkt-untrained+nltk"

_UNSPACED = re.compile(
    "["
    "\u0e00-\u0fff"  # Thai, Lao and Tibetan
    "\u1000-\u109f\u1780-\u17ff"  # Burmese and Khmer
    "\u1950-\u19df\u1a20-\u1aaf\u1b00-\u1b7f\ua980-\ua9df"  # Tai scripts, Balinese and Javanese
    "\u3005-\u3007\u3040-\u312f\u31a0-\u31ff\uff66-\uff9f"  # kana and bopomofo
    "\u2e80-\u2fdf\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
    "\ua000-\ua4cf"  # Yi
    "]"
)
_FOREIGN_SIGN = re.compile(r"[^\x00-\x7f\w\s]")
_PUNCTUATION = str.maketrans(string.punctuation, " " * len(string.punctuation))
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")

_NOT_PLAIN = re.compile(r"[^\w .,;:!?'-]|\B'|'\B| $")
"""Without quotes and brackets, NLTK splits a word alike wherever it stands, unless it is the last.

Such sentences are split a word at a time, from a cache, which is several times as fast.
"""
_VOCABULARY = 1 << 16


def split_characters(text: str) -> str:
    """The text with spaces around each character of a script that is written without them."""
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)


def comparable(text: str, keep_punctuation: bool = True) -> str:
    """The text with plain punctuation, and with spaces between its units. ASCII is unchanged.

    Punctuation that has no ASCII form, such as a danda, is set apart from its word or dropped.
    """
    if text.isascii():
        return text

    def apart(sign: re.Match[str]) -> str:
        if not unicodedata.category(sign[0]).startswith("P"):
            return sign[0]
        return f" {sign[0]} " if keep_punctuation else " "

    return split_characters(_FOREIGN_SIGN.sub(apart, untypeset(text)))


def signed(signature: str, dataset: Dataset) -> str:
    """The signature, with a mark if the data has references that are split into characters.

    The whole file decides, and not the replies or a limit, so runs on it stay comparable.
    """
    split = any(
        not text.isascii() and speaker == "agent" and _UNSPACED.search(text)
        for dialogue in dataset.everything
        for speaker, text in dialogue.recorded
    )
    return f"{signature}|unspaced:chars" if split else signature


def convai2_words(text: str) -> list[str]:
    plain = comparable(text, keep_punctuation=False).lower()
    return _ARTICLES.sub(" ", plain.translate(_PUNCTUATION)).split()


def nltk_words(text: str) -> list[str]:
    """As `nltk.word_tokenize`, but with a sentence splitter that needs no downloaded data."""
    return _nltk_tokenizer()(text)


def reply_words(cases: Sequence[Case]) -> list[list[str]]:
    return _lowered_words(tuple(case.reply for case in cases))


def reference_words(cases: Sequence[Case]) -> list[list[str]]:
    return _lowered_words(tuple(case.round.reference or "" for case in cases))


def ngrams(words: Sequence[str], n: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[i:] for i in range(n)), strict=False))


@lru_cache(maxsize=2)  # one run's replies and references, which five metrics share
def _lowered_words(texts: tuple[str, ...]) -> list[list[str]]:
    words = {text: nltk_words(comparable(text).lower()) for text in set(texts)}
    return [words[text] for text in texts]


@cache
def _nltk_tokenizer() -> Callable[[str], list[str]]:
    # NLTK would spend a second on importing these, which its tokenisers never use.
    with hidden("scipy.stats", "scipy.stats.stats", "sklearn"), forgotten("nltk"):
        from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

    sentences, split = PunktSentenceTokenizer().tokenize, NLTKWordTokenizer().tokenize
    inner = lru_cache(_VOCABULARY)(lambda word: split(f"{word} x")[:-1])
    final = lru_cache(_VOCABULARY)(split)

    def words(sentence: str) -> list[str]:
        if _NOT_PLAIN.search(sentence):
            return list(split(sentence))
        *first, last = sentence.split(" ")
        return [*chain.from_iterable(map(inner, first)), *final(last)]

    return lambda text: [word for sentence in sentences(text) for word in words(sentence)]
