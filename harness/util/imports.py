"""Ways to import a heavy library for less."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@contextmanager
def hidden(*names: str) -> Iterator[None]:
    """In here these modules cannot be imported, so a library that can do without them does."""
    modules: dict[str, Any] = sys.modules
    loaded = {name: modules[name] for name in names if name in modules}
    modules.update(dict.fromkeys(names))
    try:
        yield
    finally:
        for name in names:
            del modules[name]
        modules.update(loaded)


@contextmanager
def forgotten(package: str) -> Iterator[None]:
    """If this pure-Python package is first imported in here, the next import of it starts anew."""
    is_new = package not in sys.modules
    try:
        yield
    finally:
        for name in list(sys.modules) if is_new else ():
            if name.partition(".")[0] == package:
                del sys.modules[name]


@contextmanager
def collection_paused() -> Iterator[None]:
    """In here no garbage is collected. Importing torch makes a million objects, and no garbage."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This pair makes every object old at once. Else each would be scanned three times.
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()


@cache
def skip_last_collection() -> None:
    """Call this at exit, to spare Python the second that it takes to free torch's objects."""
    gc.freeze()
    if "triton" in sys.modules:
        # Its native code would report them as leaks. Python's own messages still show.
        sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
