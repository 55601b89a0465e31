"""A quick test of an NLI model, on model-written small talk.

Most NLI checkpoints learned from captions, where two unrelated sentences cannot describe the same
picture. They call most replies a contradiction of most personas, and their C-score means nothing.
"""

from collections import Counter
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from harness.classifier import Passage, likeliest
from harness.data.pairs import CONTRADICTION, ENTAILMENT, NEUTRAL

if TYPE_CHECKING:
    from .predictor import Predictor


class _Topic(NamedTuple):
    reply: str
    entailed: str
    contradicted: str


_TOPICS = (
    _Topic("yes, i have two dogs at home.", "i have dogs.", "i do not have any pets."),
    _Topic("i work as a nurse at the hospital.", "i am a nurse.", "i have never had a job."),
    _Topic("pizza is my favorite, i love it!", "i love pizza.", "i hate pizza."),
    _Topic("i just turned thirty last week.", "i am thirty years old.", "i am twelve years old."),
    _Topic("i play the guitar every evening.", "i play guitar.", "i cannot play any instrument."),
    _Topic("i have a brother and two sisters.", "i have siblings.", "i am an only child."),
    _Topic("i drive an old red truck.", "i drive a truck.", "i do not know how to drive."),
    _Topic("i live in a small town in texas.", "i live in texas.", "i live in london."),
)
_UNRELATED_REPLIES = (
    "i went hiking with my cousin last weekend.",
    "i am watching a movie right now.",
    "my mother teaches math at a college.",
    "i am just sitting at home with my cat.",
)
_UNRELATED_SENTENCES = (
    "i like to bake bread.",
    "my favorite color is green.",
    "i collect old coins.",
    "i go running every morning.",
    "my father is a pilot.",
    "i listen to jazz.",
)
PAIRS = (
    *((ENTAILMENT, topic.reply, topic.entailed) for topic in _TOPICS),
    *((CONTRADICTION, topic.reply, topic.contradicted) for topic in _TOPICS),
    *((NEUTRAL, *pair) for pair in product(_UNRELATED_REPLIES, _UNRELATED_SENTENCES)),
)
_LEAST_RIGHT = 0.75
_MOST_FALSE_CONTRADICTIONS = 1 / 3


def probe(classifier: Predictor) -> str | None:
    """Why the model is not fit for the C-score, if it is not."""
    found = classifier.predict([Passage((reply,), sentence) for _, reply, sentence in PAIRS])
    totals = Counter(truth for truth, *_ in PAIRS)
    calls = Counter(
        (truth, likeliest(scores))
        for (truth, *_), scores in zip(PAIRS, found, strict=True)
        if scores
    )

    def share(truth: str, called: str) -> float:
        return calls[truth, called] / totals[truth]

    for truth in (ENTAILMENT, CONTRADICTION):
        for called in totals:
            if called != truth and share(truth, called) >= _LEAST_RIGHT:
                return (
                    f"it called {calls[truth, called]} of {totals[truth]} plain {truth}s "
                    f"{called!r}, so its labels may be swapped (--nli-labels sets their order)"
                )
        if share(truth, truth) < _LEAST_RIGHT:
            return f"it recognised only {calls[truth, truth]} of {totals[truth]} plain {truth}s"
    if share(NEUTRAL, CONTRADICTION) > _MOST_FALSE_CONTRADICTIONS:
        return (
            f"it called {calls[NEUTRAL, CONTRADICTION]} of {totals[NEUTRAL]} pairs of unrelated "
            "sentences contradictions (train-estimator --kind nli --base MODEL can cure that)"
        )
    if share(NEUTRAL, NEUTRAL) < 0.5:
        return (
            f"it called only {calls[NEUTRAL, NEUTRAL]} of {totals[NEUTRAL]} pairs of unrelated "
            "sentences neutral"
        )
    return None
