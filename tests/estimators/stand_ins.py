"""Models whose answers a test can foresee."""

import re
import zlib

import numpy as np

from harness.data.pairs import RELATIONS
from harness.estimators.sentences import content_words

NEGATION = re.compile(r"\b(not|no|never)\b", re.IGNORECASE)


class WordEmbedder:
    """Texts are near as far as they share content words."""

    fingerprint = "words"

    def __init__(self):
        self.texts = []

    def embed(self, texts):
        self.texts += texts
        vectors = np.full((len(texts), 4096), 1e-6, np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            vector[[zlib.crc32(word.encode()) % 4096 for word in content_words(text)]] = 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class NegationNli:
    """Texts that share a content word contradict each other if only one is negated."""

    signature = name = fingerprint = "negation"
    longest = 2000

    def __init__(self):
        self.pairs = []

    def predict(self, passages):
        self.pairs += [(passage.first(), passage.second) for passage in passages]
        return [self.relate(passage.first(), passage.second) for passage in passages]

    def relate(self, premise, hypothesis):
        if len(premise + hypothesis) > self.longest:
            return None
        call = "neutral"
        if {*content_words(premise)} & {*content_words(hypothesis)}:
            opposed = bool(NEGATION.search(premise)) != bool(NEGATION.search(hypothesis))
            call = "contradiction" if opposed else "entailment"
        return {label: 0.9998 if label == call else 0.0001 for label in RELATIONS}
