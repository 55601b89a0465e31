"""Errors that are meant for users, and the helpers that word them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails

TOO_DEEP = "lists or objects are nested too deeply"

_UNUSABLE = "this kind of value cannot be used"
_EXPECTED = {
    "text": ("string_type",),
    "a whole number": ("int_type", "int_parsing", "int_from_float"),
    "a number": ("float_type", "float_parsing"),
    "true or false": ("bool_type", "bool_parsing"),
    "a list": ("list_type", "tuple_type", "set_type", "frozen_set_type", "iterable_type"),
    "an object": ("dict_type", "mapping_type", "model_type", "model_attributes_type"),
    "a path": ("path_type",),
}
_KINDS = {
    str: "text",
    int: "a number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    tuple: "a list",
    dict: "an object",
    type(None): "null",
}
_WORDINGS = {
    "missing": "required, but missing",
    "extra_forbidden": "not a known field",
    "too_long": "expected at most {max_length:,} items",
    "too_short": "expected {min_length:,} or more items",
    "string_pattern_mismatch": "has characters or a form that is not allowed",
    "string_unicode": "a text holds half of a Unicode surrogate pair",
    "is_instance_of": _UNUSABLE,
    "dataclass_type": _UNUSABLE,
    "invalid-json-value": _UNUSABLE,
    "recursion_loop": TOO_DEEP,
    "json_invalid": "not valid JSON: {error}",
}
_SCHEMA_STEP = re.compile(r".*\[.*\]|(?:constrained-)?(?:str|int|float|bool|list|dict|none)")
"""In the path to a value, pydantic also names the types of a union that it tried."""
_MAX_STEPS = 8


class HarnessError(Exception):
    """A failure whose message is all that the user needs to see."""

    exit_code = 3


class InputError(HarnessError):
    """Bad input or set-up: the same command will fail again until something is changed."""

    exit_code = 2


class LoadError(InputError):
    """A model that was needed could not be loaded. Not even a default metric is dropped for it."""


class RunError(HarnessError):
    """Work that started and did not finish. What was done is kept."""


@contextmanager
def loading() -> Iterator[None]:
    """Makes any `InputError` from the loading of a metric's model a `LoadError`."""
    try:
        yield
    except InputError as error:
        raise LoadError(str(error)) from error


def nearest(name: str, valid: Iterable[str]) -> list[str]:
    """The valid names that `name` is probably a slip for, best first."""
    choices = list(valid)
    close = get_close_matches(name.lower(), choices, cutoff=0.7)
    longer = [choice for choice in choices if len(name) > 2 and choice.startswith(name.lower())]
    return list(dict.fromkeys(close + longer))[:3]


def unknown(kind: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the ones that do."""
    choices = sorted(valid)
    close = nearest(name, choices)
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def explain(error: ValidationError) -> str:
    """The first problem that pydantic found, on one line and without pydantic's own terms."""
    problems = [(_place(problem), problem) for problem in error.errors(include_url=False)]
    # Each type of a union fails in its own way. The one that got furthest is what was meant.
    first = problems[0][0]
    within = [pair for pair in problems if pair[0][: len(first)] == first]
    place, problem = max(within, key=lambda pair: (len(pair[0]), not _expected(pair[1])))
    if _expected(problem):
        kinds = dict.fromkeys(_expected(other) for where, other in within if where == place)
        # The value itself may be a secret, so only its kind is shown.
        given = _KINDS.get(type(problem["input"]))
        message = f"expected {' or '.join(kinds)}" + (f", not {given}" if given else "")
    else:
        message = _reworded(problem)
    field = ".".join(place[:_MAX_STEPS])
    return f"{field}: {message}" if field else message


def _place(problem: ErrorDetails) -> list[str]:
    return [str(step) for step in problem["loc"] if not _SCHEMA_STEP.fullmatch(str(step))]


def _expected(problem: ErrorDetails) -> str:
    return next((kind for kind, types in _EXPECTED.items() if problem["type"] in types), "")


def _reworded(problem: ErrorDetails) -> str:
    kind, context = problem["type"], problem.get("ctx", {})
    if kind == "json_invalid" and "recursion" in context["error"]:
        return TOO_DEEP
    if kind in _WORDINGS:
        return _WORDINGS[kind].format_map(context)
    return problem["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
