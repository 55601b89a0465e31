"""Measure whether a chat model stays in character over a whole conversation."""

from importlib import import_module
from typing import TYPE_CHECKING

from harness.errors import HarnessError, InputError, RunError
from harness.util.version import __version__ as __version__

if TYPE_CHECKING:
    from harness.agreement.validation import validate
    from harness.api import Run, dry_run, load_run, register, run, score, simulate, study
    from harness.character.audit import audit
    from harness.comparison.check import check
    from harness.comparison.compare import compare

__all__ = [
    "HarnessError",
    "InputError",
    "Run",
    "RunError",
    "audit",
    "check",
    "compare",
    "dry_run",
    "load_run",
    "register",
    "run",
    "score",
    "simulate",
    "study",
    "validate",
]

_MODULES = {
    "audit": "harness.character.audit",
    "validate": "harness.agreement.validation",
    "check": "harness.comparison.check",
    "compare": "harness.comparison.compare",
}


def __getattr__(name: str) -> object:
    # The API is imported on first use, so that the command line starts quickly.
    if name in __all__:
        import_module("harness.report.notebook")  # it gives results their form in a notebook
        return getattr(import_module(_MODULES.get(name, "harness.api")), name)
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
