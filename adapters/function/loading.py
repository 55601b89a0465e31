"""Finds the function that a `python:` name stands for."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module, invalidate_caches
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.errors import InputError, unknown
from harness.hashing import fingerprint
from harness.models.names import PYTHON

from .calling import describe_error, stdout_to_stderr


def load_function(name: str) -> Callable[..., Any]:
    """The function in `python:FILE.py:FUNCTION` or `python:package.module:FUNCTION`."""
    source, _, attribute = name.removeprefix(PYTHON).rpartition(":")
    if not (source and attribute):
        raise InputError(
            f"{name} must name a file or a module, and a function: python:bot.py:reply."
        )
    path = Path(source).expanduser().absolute() if source.endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"{source} does not exist.")
    # As under `python bot.py` and `python -m`, the user's code can import what lies beside it.
    if (folder := str(path.parent if path else Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    invalidate_caches()
    try:
        with stdout_to_stderr():
            module = _run_file(path) if path else import_module(source)
    except (Exception, SystemExit) as error:
        raise InputError(f"Loading {source} raised {describe_error(error)}") from error
    try:
        function: Callable[..., Any] = attrgetter(attribute)(module)
    except AttributeError:
        public = [n for n, value in vars(module).items() if callable(value) and n[0] != "_"]
        hint = unknown("function", attribute, set(public) - {"print"})
        raise InputError(f"{source}: {hint}") from None
    if not callable(function):
        raise InputError(f"{attribute} in {source} is a {type(function).__name__}, not a function.")
    return function


def _run_file(path: Path) -> ModuleType:
    """The file as a new module. An import could give a cached copy from before the last edit."""
    module = ModuleType(f"{path.stem}_{fingerprint(str(path))}")
    # Its own `print` also covers what it prints between calls, from a thread or at exit.
    vars(module).update(__file__=str(path), print=partial(print, file=sys.stderr))
    sys.modules[module.__name__] = module  # dataclasses and pickle look it up
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
