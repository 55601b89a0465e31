"""What may leave the server. Whatever comes from a run or an error passes through here."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel

from harness.comparison.options import EVERY
from harness.comparison.series import Quantity
from harness.errors import InputError
from harness.service.redaction import STEP, redact_prose

M = TypeVar("M", bound=BaseModel)

DECIMALS = 4
"""Of a hidden test's totals. Further digits would spell out single dialogues' scores."""

_BREAKDOWNS = ("by_round", "ceiling", "parts", "details", "changed", "panels", "rounds")
"""The fields of results, comparisons and boards that say more than a total."""
_VERBATIM = ("name", "model", "models", "baseline", "dialogue_id", "command")
_SPEECH = ("user", "reference", "response", "responses", "entailed", "contradicted")


class Disclosure:
    def __init__(self, hidden: bool, places: Iterable[str]) -> None:
        """`places` are the operator's own paths, which may be relative or have spaces in them."""
        self.hidden = hidden
        known = sorted({place.rstrip("/\\") for place in places} - {""}, key=len, reverse=True)
        alternatives = "|".join(map(re.escape, known)) or "(?!)"
        self._places = re.compile(rf"(?<![\w/])(?:{alternatives})(?![\w-])(?:[/\\]{STEP})*")

    def text(self, text: str) -> str:
        """With paths cut to their last part, and without the addresses of other servers."""
        if "/" not in text and "\\" not in text and ":" not in text and text.isascii():
            return text  # nearly all of a board or of samples
        text = self._places.sub(lambda found: re.split(r"[/\\]", found[0])[-1], text)
        return redact_prose(text).encode(errors="replace").decode()

    def number(self, number: float) -> float:
        return round(number, DECIMALS) if self.hidden else number

    def require_totals(self, names: Iterable[str]) -> None:
        """In a hidden test, refuse a request that names a metric's part, such as one domain."""
        for name in names if self.hidden else ():
            if name != EVERY and (found := Quantity.named(name)).part and not found.counts_broken:
                raise InputError(f"A hidden test shows totals only, and {name} is a part of one.")

    def json(self, value: Any, key: str = "") -> Any:
        if self.hidden and key in _BREAKDOWNS and isinstance(value, list | dict):
            return type(value)()
        if key in _VERBATIM + _SPEECH and not isinstance(value, dict):
            return value
        match value:
            case dict():
                return {self.text(k): self.json(item, k) for k, item in value.items()}
            case list():
                return [self.json(item) for item in value]
            case str():
                return self.text(value)
            case float():
                return self.number(value)
        return value

    def record(self, record: M) -> M:
        return record.model_validate(self.json(record.model_dump(mode="json")))
