"""A fingerprint of what a function is made of, so that an edited one is a different model."""

import inspect
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from harness.hashing import fingerprint

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def code_fingerprint(function: Callable[..., Any], just_loaded: bool) -> str:
    """A hash of the user's own code and constants that the function can reach.

    Lists and dictionaries count only if it was just loaded. Later they fill with histories.
    """
    containers = (tuple, list, dict) if just_loaded else (tuple,)
    texts, todo, seen = [], list[object]([function]), dict[int, object]()
    while todo:
        value = todo.pop()
        if isinstance(value, str | bytes | int | float | None):
            texts.append(repr(value))
        elif id(value) not in seen:
            seen[id(value)] = value
            if isinstance(value, containers):
                todo += value.items() if isinstance(value, dict) else value
            else:
                todo += _parts(value)
    return fingerprint(texts)[:8]


def _parts(value: object) -> Iterator[object]:
    if isinstance(value, partial):
        yield from (value.func, value.args, *value.keywords.items())
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, FunctionType):
        yield from _function_parts(value)
    elif isinstance(value, ModuleType):
        if _is_own(file := getattr(value, "__file__", None) or "") and Path(file).is_file():
            yield Path(file).read_bytes()
    elif isinstance(value, type):
        for base in filter(_is_own_class, value.__mro__):
            yield from (part for name, part in vars(base).items() if name != "__firstlineno__")
    elif _is_own_class(type(value)):
        yield from (type(value), *getattr(value, "__dict__", {}).items())
    if callable(value):  # a library's decorator may stand in front of the user's code
        yield inspect.getattr_static(value, "__wrapped__", None)


def _function_parts(function: FunctionType) -> Iterator[object]:
    if not _is_own(function.__code__.co_filename):
        return
    try:
        yield inspect.getsource(function.__code__)  # unlike bytecode, the same in every Python
    except OSError:
        yield from (function.__code__.co_code, function.__code__.co_consts)
    yield from (function.__defaults__, *(function.__kwdefaults__ or {}).items())
    yield from inspect.getclosurevars(function).nonlocals.items()
    codes = [function.__code__]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        yield from (function.__globals__[n] for n in code.co_names if n in function.__globals__)


def _is_own_class(kind: type) -> bool:
    functions = (part for part in vars(kind).values() if isinstance(part, FunctionType))
    files = (function.__code__.co_filename for function in functions)
    return any(_is_own(file) and file != "<string>" for file in files)


def _is_own(file: str) -> bool:
    return bool(file) and not file.startswith((*_LIBRARIES, "<frozen"))
