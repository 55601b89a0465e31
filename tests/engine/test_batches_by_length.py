import pytest

from harness.local.batching import batches_by_length


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, [[1, 0, 3, 2]]),
        ({"max_tokens": 18}, [[1, 0], [3, 2]]),
        ({"max_tokens": 1}, [[1], [0], [3], [2]]),
        ({"max_padding": 0}, [[1], [0, 3], [2]]),
        ({"max_padding": 8}, [[1, 0, 3], [2]]),
        ({"max_tokens": 18, "extra_tokens": [1, 0, 0, 0]}, [[1], [0, 3, 2]]),
    ],
)
def test_batches_keep_to_their_limits(limits, expected):
    assert list(batches_by_length([5, 9, 2, 5], **limits)) == expected


def test_no_sequences_make_no_batch():
    assert list(batches_by_length([])) == []
