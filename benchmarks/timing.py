"""Clocks and ceilings that the benchmarks share."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_of(repeats: int, work: Callable[[], object]) -> float:
    return min(timed(work)[0] for _ in range(repeats))


def row(cells: Iterable[object]) -> None:
    """One line of a Markdown table, printed at once so that a long benchmark shows progress."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(names)
    row(["---"] * len(names))
