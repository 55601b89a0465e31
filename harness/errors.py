"""Errors that are meant for users, and the helpers that word them."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class HarnessError(Exception):
    """A failure whose message is all that the user needs to see."""

    exit_code = 3


class InputError(HarnessError):
    """Bad input or set-up: the same command will fail again until something is changed."""

    exit_code = 2


class NotApplicable(InputError):
    """A metric does not suit the data or the model. A default one is then left out."""


class LoadError(InputError):
    """A model that was needed could not be loaded. Not even a default metric is dropped for it."""


class RunError(HarnessError):
    """Work that started and did not finish. What was done is kept."""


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


def explain(error: "ValidationError") -> str:
    """The first problem that pydantic found, on one line."""
    problem = error.errors()[0]
    field = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
