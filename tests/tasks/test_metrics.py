import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from nltk.translate.bleu_score import SmoothingFunction
from nltk.translate.bleu_score import sentence_bleu as nltk_bleu

import harness
from harness.tasks.metrics.overlap import SACREBLEU, sentence_bleu
from tests.openai_server import Server, completion


def measure(pairs, metrics):
    """Score (reply, reference) pairs, each a dialogue of its own."""
    records = [
        {
            "messages": [{"role": "user", "content": "?"}]
            + [{"role": "gpt", "content": ref}] * bool(ref)
        }
        for _, ref in pairs
    ]
    Path("d.json").write_text(json.dumps(records))
    Path("p.json").write_text(json.dumps([reply for reply, _ in pairs]))
    return harness.score("custom", "p.json", data="d.json", metrics=metrics).results.metrics


@pytest.mark.parametrize(
    ("reply", "bleu1", "bleu2"),
    [
        ("", 0, 0),
        ("x", 0, 0),
        ("a", math.exp(-2), math.exp(-2) * math.sqrt(0.1)),
        ("a b", math.exp(-0.5), math.exp(-0.5)),
        ("b a", math.exp(-0.5), math.exp(-0.5) * math.sqrt(0.1)),
        ("a a a", 1 / 3, math.sqrt(1 / 3 * 0.1 / 2)),
        ("a b c", 1, 1),
    ],
)
def test_bleu_of_very_short_replies(reply, bleu1, bleu2):
    values = [sentence_bleu(reply.split(), ["a", "b", "c"], order) for order in (1, 2)]
    assert values == pytest.approx([bleu1, bleu2])


def test_bleu_equals_nltk():
    rng, smooth = random.Random(0), SmoothingFunction().method1
    for _ in range(300):
        reply, reference = (rng.choices("abcde", k=rng.randint(0, 9)) for _ in range(2))
        for weights in [(1,), (0.5, 0.5)]:
            expected = nltk_bleu([reference], reply, weights, smooth)
            assert sentence_bleu(reply, reference, len(weights)) == pytest.approx(expected)


def test_sacrebleu_equals_the_library():
    rng = random.Random(0)
    texts = [" ".join(rng.choices(["The", "cat,", "sat", "."], k=n % 9 + 1)) for n in range(60)]
    bleu = sacrebleu.BLEU(lowercase=True)
    expected = bleu.corpus_score(texts[:30], [texts[30:]]).score
    found = measure(list(zip(texts[:30], texts[30:], strict=True)), "sacrebleu")["sacrebleu"]
    assert found.low < found.value == pytest.approx(expected)
    assert str(bleu.get_signature()) in found.signature


def test_sacrebleu_of_each_short_or_empty_turn_equals_the_library():
    rng, bleu = random.Random(0), sacrebleu.BLEU()
    texts = [" ".join(rng.choices("abcd", k=rng.randint(0, 9))) for _ in range(1000)]
    scores = [bleu.corpus_score([a], [[b]]) for a, b in zip(texts[::2], texts[1::2], strict=True)]
    sums = np.array([[s.sys_len, s.ref_len, *s.counts, *s.totals] for s in scores], float)
    assert SACREBLEU.reduce(sums) == pytest.approx([s.score for s in scores], abs=1e-9)


def test_the_two_f1s_and_dist_by_hand():
    pairs = [("The cat. The cat!", "A cat sat."), ("", "Dogs don't.")]
    found = measure(pairs, "f1,word_f1,dist1,dist2")
    assert {name: result.value for name, result in found.items()} == pytest.approx(
        {"f1": (0.5 + 0) / 2, "word_f1": 2 * 2 / (6 + 8), "dist1": 4 / 6, "dist2": 4 / 5}
    )
    assert len({result.signature for result in found.values()}) == 4


def test_empty_replies_score_zero():
    found = measure([("", "yes")] * 2, "f1,word_f1,bleu1,bleu2,sacrebleu,dist1,dist2")
    assert {result.value for result in found.values()} == {0}


def test_a_round_without_a_reference_counts_only_where_none_is_needed():
    found = measure([("yes", "yes"), ("no", None)], "f1,dist1")
    assert [(r.value, r.turns) for r in found.values()] == [(1, 1), (1, 2)]
    with pytest.raises(harness.InputError, match="needs reference replies"):
        measure([("no", None)], "f1")


def test_success_looks_one_round_either_way_but_not_into_another_dialogue():
    def record(name, act, references):
        turns = [{"system": text} for text in references]
        return {"id": name, "user_profile": {}, "target": [act, "Don't Go"], "conversation": turns}

    records = [
        record("a", "Play music", ["hi", "hi", "try DON'T GO"]),
        record("b", "Movie recommendation", ["don't go", "bye"]),
        record("c", "POI recommendation", ["Don't Go!"]),
    ]
    Path("d.json").write_text(json.dumps(records))
    Path("p.json").write_text(json.dumps(["don't go", "", "", "", "so don't go.", "no"]))
    found = harness.score("topdial", "p.json", data="d.json", metrics="succ,succ_exact")
    succ, exact = found.results.metrics.values()
    assert (succ.value, exact.value, succ.turns) == (1 / 3, 0, 3)
    assert {name: part.value for name, part in succ.parts.items()} == {
        "movie": 1,
        "music": 0,
        "poi": 0,
    }


def test_a_missing_neighbour_leaves_a_miss_unscored_and_a_hit_a_hit(monkeypatch):
    def record(name):
        turns = [{"system": f"{name} one"}, {"user": name}, {"system": "try Zed"}]
        turns += [{"user": f"{name} more"}, {"system": "bye"}]
        return {
            "id": name,
            "user_profile": {},
            "target": ["Play music", "Zed"],
            "conversation": turns,
        }

    def answer(call):
        if call.text.endswith(("unknown more", "hit more")):
            return completion(None, finish="content_filter")
        return "Zed" if call.text.endswith("hit") else "Hello"

    Path("d.json").write_text(json.dumps([record(name) for name in ("unknown", "hit", "miss")]))
    with Server(answer) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        run = harness.run("topdial", "openai:bot", data="d.json", metrics="succ,succ_exact")
    succ, exact = run.results.metrics.values()
    assert (succ.value, succ.turns, succ.unscored) == (1 / 2, 2, 1)
    assert (exact.value, exact.turns, exact.unscored) == (1 / 3, 3, 0)
    assert 1 in run.unscored("succ")
