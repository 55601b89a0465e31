"""Asks a model again until its answer is valid, or it has had its tries."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from harness.metric.verdict import Verdict
from harness.provider import Usage

K = TypeVar("K")


def ask_until_valid(
    earlier: Mapping[K, Verdict],
    tries: int,
    ask: Callable[[list[K], int], Iterable[tuple[K, Verdict]]],
) -> Iterator[tuple[K, Verdict]]:
    """Yield a verdict for every try at the open ones of `earlier`, so each can be stored.

    `ask` takes the keys that are due and the number of the try, from 1. It gives an invalid answer
    a `problem`. The state is filled in here, and attempts and usage add up over the tries.
    """
    latest = dict(earlier)
    for attempt in range(1, tries + 1):
        due = [
            k for k, v in latest.items() if v.state == "open" and v.attempts % tries + 1 == attempt
        ]
        for key, verdict in ask(due, attempt):
            if verdict.problem:
                verdict = replace(verdict, state="open" if attempt < tries else "gave_up")
            if usage := verdict.usage:  # `served` stays the name of whoever gave this answer
                spent = Usage.total([latest[key].usage, usage])
                verdict = replace(verdict, usage=spent.model_copy(update={"served": usage.served}))
            latest[key] = replace(verdict, attempts=latest[key].attempts + 1)
            yield key, latest[key]
