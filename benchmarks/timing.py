"""Clocks and ceilings that the benchmarks share."""

import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest.mock import patch

_ENVIRONMENT = dict(os.environ)
"""As it was before a model was loaded, which sets variables for PyTorch and oneDNN."""


def timed[T](work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_of(repeats: int, work: Callable[[], object]) -> float:
    return min(timed(work)[0] for _ in range(repeats))


def apart[T](work: Callable[..., T], *arguments: object) -> T:
    """Do `work` in a new process, which gives back all its memory when it ends."""
    fresh = patch.dict(os.environ, _ENVIRONMENT, clear=True)
    with fresh, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def row(cells: Iterable[object]) -> None:
    """One line of a Markdown table, printed at once so that a long benchmark shows progress."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(names)
    row(["---"] * len(names))
