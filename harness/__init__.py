"""Measure whether a chat model stays in character over a whole conversation."""

from importlib import import_module
from typing import TYPE_CHECKING

from harness.errors import HarnessError, InputError, RunError

if TYPE_CHECKING:
    from harness.api import Run, dry_run, load_run, run, score, simulate
    from harness.comparison.check import check
    from harness.comparison.compare import compare

__version__ = "0.1.0"
__all__ = [
    "HarnessError",
    "InputError",
    "Run",
    "RunError",
    "check",
    "compare",
    "dry_run",
    "load_run",
    "run",
    "score",
    "simulate",
]

_MODULES = {"check": "harness.comparison.check", "compare": "harness.comparison.compare"}


def __getattr__(name: str) -> object:
    # The API is imported on first use, so that the command line starts quickly.
    if name in __all__:
        return getattr(import_module(_MODULES.get(name, "harness.api")), name)
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
