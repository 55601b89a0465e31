"""One saved reply, and how what it echoes of the data is compared with the data."""

import re
from typing import Any, NamedTuple

from harness.data.files import canonical
from harness.data.typesetting import untypeset
from harness.dialogue import Round

# Spreadsheets and data frames write 3 as 3.0 or 3E+00. But 3.000 may be three thousand.
_WHOLE = re.compile(r"(\d{1,9})(?:[.,]0{1,2})?")
_EXPONENT = re.compile(r"\d(?:\.\d+)?[eE]\+?0?\d")


class Prediction(NamedTuple):
    line: int
    reply: str
    dialogue: str | None = None
    round: int | None = None
    reference: str | None = None
    query: str | None = None
    others: dict[str, Any] | None = None
    """The row's other columns, which may name its dialogue and its round."""
    blank: bool = False
    """A row with nothing in it: either an empty reply or mere spacing."""


def cell_text(value: object) -> str | None:
    """A value that could be an id, as text. A list could not: some tools save a history there."""
    if isinstance(value, str):
        return canonical(value).strip()
    return str(value) if isinstance(value, (int, float)) else None


def whole_number(value: object) -> int:
    """A round's number, however a spreadsheet wrote it. Anything else is a ValueError."""
    text = str(value).strip()
    if match := _WHOLE.fullmatch(text):
        return int(match[1])
    if _EXPONENT.fullmatch(text) and float(text).is_integer():
        return int(float(text))
    raise ValueError(f"the round must be a whole number, not {value!r}")


def query(round_: Round) -> str | None:
    """The user's turn that the round answers."""
    last = round_.dialogue.turns[round_.position - 1] if round_.position else None
    return last.text if last and last.speaker == "user" else None


def letters(text: str) -> str:
    """The text without its spacing, case and typesetting, which other tools change."""
    return "".join(untypeset(text).lower().split()).replace("--", "-")
