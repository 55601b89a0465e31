"""Measure whether a chat model stays in character over a whole conversation."""

from typing import TYPE_CHECKING

from harness.errors import HarnessError, InputError, RunError

if TYPE_CHECKING:
    from harness.api import Run, load_run, run, score

__version__ = "0.1.0"
__all__ = ["HarnessError", "InputError", "Run", "RunError", "load_run", "run", "score"]


def __getattr__(name: str) -> object:
    # The API is imported on first use, so that the command line starts quickly.
    if name in __all__:
        from harness import api

        return getattr(api, name)
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
