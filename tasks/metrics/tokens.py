"""The two ways in which the papers split text into words."""

import re
import string
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import chain

from harness.metric import Case

from .scripts import comparable

NLTK = "case:lower|tok:punkt-untrained+nltk"

_PUNCTUATION = str.maketrans(string.punctuation, " " * len(string.punctuation))
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")

_NOT_PLAIN = re.compile(r"[^\w .,;:!?'-]|\B'|'\B| $")
"""Without quotes and brackets, NLTK splits a word alike wherever it stands, unless it is the last.

Such sentences are split a word at a time, from a cache, which is several times as fast.
"""
_VOCABULARY = 1 << 16


def convai2_words(text: str) -> list[str]:
    plain = comparable(text, keep_punctuation=False).lower()
    return _ARTICLES.sub(" ", plain.translate(_PUNCTUATION)).split()


def nltk_words(text: str) -> list[str]:
    """As `nltk.word_tokenize`, but with a sentence splitter that needs no downloaded data."""
    return _nltk_tokenizer()(text)


def reply_words(cases: Sequence[Case]) -> list[list[str]]:
    return _lowered_words(tuple(case.sample.response or "" for case in cases))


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
