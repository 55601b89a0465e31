"""BLEU on replies of 0 to 3 tokens, from the saved file to the reported value."""

import math

import pytest

from tests.tasks.test_metrics import measure

LONG = "one two three four"


@pytest.mark.parametrize(
    ("reply", "bleu1", "bleu2", "matches"),
    [
        ("", 0, 0, (0, 0, 0)),
        ("a", math.exp(-2), math.exp(-2) * math.sqrt(0.1), (1, 0, 0)),
        ("a b", math.exp(-0.5), math.exp(-0.5), (2, 1, 0)),
        ("a c b", 1, math.sqrt(0.1 / 2), (3, 0, 0)),
    ],
)
def test_known_values(reply, bleu1, bleu2, matches):
    alone = measure([(reply, "a b c")], "bleu1,bleu2,sacrebleu")
    # A corpus without a single 4-gram has no corpus BLEU to speak of.
    assert [result.value for result in alone.values()] == pytest.approx([bleu1, bleu2, 0])

    length = len(reply.split())
    precisions = [(4 - n + hit) / (4 - n + max(0, length - n)) for n, hit in enumerate(matches)]
    expected = 100 * math.exp(1 - 7 / (4 + length)) * math.prod(precisions) ** (1 / 4)
    found = measure([(reply, "a b c"), (LONG, LONG)], "sacrebleu")["sacrebleu"]
    assert found.value == pytest.approx(expected)
