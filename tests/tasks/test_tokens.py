"""The word cache against NLTK on whole sentences."""

import random

from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

from harness.tasks.metrics.tokens import nltk_words

PLAIN = [
    *["i", "Mr", "a", "3", "10", "é", "_", "cannot", "wanna", "gonna", "d'ye", "more'n", "it'tis"],
    *["don't", "I'm", "we'll", "o'clock", "dog's", "x'y'z"],
    *[".", ".", "...", ",", ",", ":", ";", "!", "?", "-", "--", " ", " ", " ", " ", " ", " "],
]
OTHER = ["'", "''", '"', "(", ")", "\n", "\t", "\u00a0", "\u2019", "\u2014", "$", "'t", "is"]


def test_words_are_those_of_nltk():
    sentences, words = PunktSentenceTokenizer().tokenize, NLTKWordTokenizer().tokenize
    chance = random.Random(0)
    for pieces in [PLAIN, PLAIN + OTHER] * 3000:
        text = "".join(chance.choices(pieces, k=chance.randint(0, 14)))
        assert nltk_words(text) == [w for part in sentences(text) for w in words(part)], text
