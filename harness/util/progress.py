"""How long work tells of itself. The command line draws a bar; the Python API is silent."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]

Progress = Callable[[str, int], AbstractContextManager[Advance]]
"""Takes a stage's label and size, and gives the function to call as its items finish."""


@contextmanager
def silent(label: str, total: int) -> Iterator[Advance]:
    yield lambda count: None
