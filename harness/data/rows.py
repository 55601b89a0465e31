"""One saved reply, and how what it echoes of the data is compared with the data."""

import unicodedata
from typing import NamedTuple

from harness.dialogue import Round

_TYPESET = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


class Prediction(NamedTuple):
    line: int
    reply: str
    dialogue: str | None = None
    round: int | None = None
    reference: str | None = None
    query: str | None = None
    id: str | None = None
    """From a column that may name the dialogue, or only number the rows."""
    blank: bool = False
    """A row with nothing in it: either an empty reply or mere spacing."""
    episode: int | None = None
    """In a world log, which episode the row is of."""
    shown: str = ""
    """In a world log, the teacher's text: any context, and then the query."""


def query(round_: Round) -> str | None:
    """The user's turn that the round answers."""
    last = round_.dialogue.turns[round_.position - 1] if round_.position else None
    return last.text if last and last.speaker == "user" else None


def letters(text: str) -> str:
    """Other tools re-space, lower-case, normalise and typeset what they echo."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPESET)
    return "".join(text.lower().split())
