"""Values from ParlAI 1.7.2 and from the MIDI-Tuning authors' own functions."""

import pytest

import harness

CASES = [
    (
        "personachat",
        "lmedr_persona_original.tsv",
        1e-5,
        {"f1": 0.219860, "word_f1": 0.269344, "bleu1": 0.22385, "bleu2": 0.11349}
        | {"dist1": 0.02372, "dist2": 0.13105},
    ),
    (
        "light_unseen",
        "light_unseen_shifted.jsonl",
        1e-3,
        {"word_f1": 0.52508, "bleu1": 0.49956, "bleu2": 0.45059}
        | {"dist1": 0.21702, "dist2": 0.66376},
    ),
    (
        "topdial_seen",
        "topdial_seen_shifted.jsonl",
        1e-3,
        {"word_f1": 0.37150, "bleu1": 0.32444, "bleu2": 0.26394},
    ),
    ("topdial_seen", "topdial_seen_shifted.jsonl", 0, {"succ": 30 / 75, "succ_exact": 24 / 75}),
]


@pytest.mark.parametrize(("task", "file", "tolerance", "expected"), CASES)
def test_published_values(real_data, task, file, tolerance, expected):
    results = harness.score(task, real_data / "outputs" / file, metrics=list(expected)).results
    values = {name: found.value for name, found in results.metrics.items()}
    assert values == pytest.approx(expected, abs=tolerance)
    assert all(found.low < found.value < found.high for found in results.metrics.values())
    assert results.origin == ("official" if task == "personachat" else "unofficial")
