"""Small helpers for text that users or models wrote."""

import re

SENTENCE_GAP = r"(?<=[.!?…])(?<!\bMr\.)(?<!\bMrs\.)(?<!\bDr\.)(?<!\b[A-Z]\.)\s+"
"""The space between two sentences. The estimators' measured figures depend on this expression."""

_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # some spreadsheets also take the wide forms
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]+")


def one_line(text: str) -> str:
    """Without line breaks, or characters that steer a terminal or are illegal in XML."""
    return _UNPRINTABLE.sub(" ", text).strip()


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def spreadsheet_text(text: str) -> str:
    """Text for a CSV cell, with an apostrophe where a spreadsheet would see a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text
