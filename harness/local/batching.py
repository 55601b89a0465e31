"""Groups sequences of similar length into batches, so that little is spent on padding."""

import math
from collections.abc import Iterator, Sequence


def batches_by_length(
    lengths: Sequence[int],
    max_tokens: float = math.inf,
    max_padding: float = math.inf,
    extra_tokens: Sequence[int] | None = None,
) -> Iterator[list[int]]:
    """Yield the indices of each batch, from the longest sequence to the shortest.

    Padded to its first sequence, a batch holds at most `max_tokens`, of which at most
    `max_padding` are padding. A sequence that is too long for that gets a batch of its own.
    `extra_tokens` counts, for each sequence, what comes along with it and is not padded.
    """
    batch: list[int] = []
    tokens = padding = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        size = lengths[index] + (extra_tokens[index] if extra_tokens else 0)
        gap = lengths[batch[0]] - lengths[index] if batch else 0
        tokens, padding = tokens + size + gap, padding + gap
        if batch and (tokens > max_tokens or padding > max_padding):
            yield batch
            batch, tokens, padding = [], size, 0
        batch.append(index)
    if batch:
        yield batch
