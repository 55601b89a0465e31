"""Keeps a loaded model from one run to the next, for a study that makes several in one process."""

import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

_kept: dict[Hashable, Any] | None = None
"""At most one model, by what decides its weights. It is None outside `keep_loaded`."""


@contextmanager
def keep_loaded() -> Iterator[None]:
    """In here, the local model that was loaded last stays in memory for the next run to use.

    Only one is kept, and it is let go before another loads.
    """
    global _kept
    outer = _kept
    _kept = {} if outer is None else outer
    try:
        yield
    finally:
        _kept = outer


def load_once[T](key: Callable[[], Hashable], load: Callable[[], T]) -> T:
    """Return the kept model if it has this key, or else what `load` gives."""
    if _kept is None:
        return load()
    if (wanted := key()) not in _kept:
        release()
        _kept[wanted] = load()
    model: T = _kept[wanted]
    return model


def is_keeping() -> bool:
    """Whether a model is kept. Its memory is free for whichever model is asked for next."""
    return bool(_kept)


def release() -> None:
    """Let go of the kept model, if there is one."""
    if _kept:
        _kept.clear()
        gc.collect()  # a model's hooks and modules refer to one another
