"""Our F1 and ParlAI's own, on the same text."""

import json
import random
import re
import string
from pathlib import Path

import pytest

from harness.dialogue import Dialogue, Turn
from harness.metric import Case
from harness.metric.sample import Sample
from harness.options import ScoreOptions
from harness.plugins import registry
from harness.provider import Job
from harness.task import Dataset
from tests.parlai.conftest import SAMPLE, run_inside

WORDS = [
    *["a", "An", "THE", "the", "then", "a-ha", "the_end", "l'a", "éa", "a1", "don't", "U.S.A."],
    *["cat", "Cat", "cats", "3.50", "1,000", "<b>", "http://x.y/a?the=1", "__SILENCE__"],
    *[
        "café",
        "cafe\u0301",
        "ß",
        "İ",
        "ΣΑΣ",
        "мир",
        "你好。",
        "\u2019s",
        "«the»",
        "a…",
        "👩\u200d🔬",
    ],
    *string.punctuation,
]
GAPS = [" ", " ", " ", "", "  ", "\t", "\n", "\xa0", "\u3000", "\u200b", "\x1c"]


def varied_pairs():
    chance = random.Random(0)
    sentences = sorted({t for line in SAMPLE.read_text().split("\t") for t in line.split("|")})

    def noise():
        words = chance.choices(WORDS, k=chance.choice([0, 1, 2, 3, 8, 40]))
        return "".join(word + chance.choice(GAPS) for word in words)

    pairs = [(noise(), noise()) for _ in range(3000)]
    pairs += [(text, text.upper()) for text, _ in pairs[:500]]
    return pairs + [tuple(chance.choices(sentences, k=2)) for _ in range(1500)]


def test_f1_equals_parlais_on_every_pair(python, tmp_path):
    # Unlike ParlAI's, our F1 folds typeset punctuation and splits scripts without spaces.
    pairs = [tuple(re.sub(r"[^\x00-\x7f\xc0-\xff]", "", t) for t in p) for p in varied_pairs()]
    Path("pairs.json").write_text(json.dumps(pairs))
    theirs = run_inside(python, "f1.py", folder=tmp_path)

    dialogues = (Dialogue(str(n), "", (Turn("agent", pair[1]),)) for n, pair in enumerate(pairs))
    data = Dataset(tuple(dialogues), "custom")
    cases = [
        Case(round_, Sample(dialogue_id=round_.key[0], round=1, response=reply))
        for round_, (reply, _) in zip(data.rounds, pairs, strict=True)
    ]
    job = Job("custom", registry.TASKS.get("custom"), data, ScoreOptions())
    tally = registry.METRICS.get("f1").prepare(job, ScoreOptions()).compute(cases).tally
    assert tally.rows[:, 0].tolist() == pytest.approx(theirs, abs=1e-12)
    assert len(set(theirs)) > 100
