"""Takes addresses, private paths and a hidden test's details out of what others will read."""

import re
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel

from harness.comparison.options import EVERY
from harness.comparison.series import Quantity
from harness.errors import InputError

DECIMALS = 4
"""The decimals of a hidden test's totals. More would spell out single dialogues' scores."""

_BREAKDOWNS = (
    "by_round", "ceiling", "parts", "details", "changed", "panels", "rounds", "rules", "violations",
)  # fmt: skip
"""The fields of results, comparisons and boards that say more than a total."""
_VERBATIM = ("name", "model", "models", "baseline", "dialogue_id", "command", "team")
_SPEECH = (
    "user", "reference", "response", "responses", "entailed", "contradicted", "quote", "sheet_line",
)  # fmt: skip

ADDRESS = "[address]"
STEP = r"[^\s/\\'\"`,;:|()]+"
"""A pattern for one part of a path."""

_ROOT = r"(?:~|\.\.?|[A-Z]:)?"
_URL = r"\b[a-z][a-z0-9+]{1,9}://"
_HOST = r"\b(?:localhost|(?:\d{1,3}\.){3}\d{1,3}|(?:[\w-]{1,63}\.){1,8}[a-z]{2,63}):\d{2,5}\b"
_PLACE = r"(?:url|host|address|endpoint|server)"

_ADDRESS_IN_PROSE = re.compile(rf"{_URL}[^\s'\"`]*[^\s'\"`.,:;)]|{_HOST}")
_FOLDERS_IN_PROSE = re.compile(rf"(?<![\w/.~]){_ROOT}(?:[/\\]{STEP})+[/\\](?={STEP})")

_ADDRESS_IN_SETTING = re.compile(rf"(?:{_URL}|{_HOST})[^,|\s]*")
_NAMED_ADDRESS = re.compile(rf"({_PLACE}=)[^,|]+", re.IGNORECASE)
_FOLDERS_IN_SETTING = re.compile(rf"^{_ROOT}[/\\](?:.*[/\\])?|(?<=[=:]){_ROOT}[/\\][^=|]*[/\\]")
_NAMES_A_PLACE = re.compile(rf"{_PLACE}$", re.IGNORECASE)


_ADVICE = r"(?<=\.) [^.]*(?:{}|same command)[^.]*\."
_LOCAL_ADVICE, _ANY_ADVICE = (re.compile(_ADVICE.format(flag)) for flag in ("--out", "--[a-z]"))


class Redactor:
    """Filters all that leaves the server. `places` are the operator's paths, in any form."""

    def __init__(self, hidden: bool, places: Iterable[str]) -> None:
        self.hidden = hidden
        known = sorted({place.rstrip("/\\") for place in places} - {""}, key=len, reverse=True)
        alternatives = "|".join(map(re.escape, known)) or "(?!)"
        self._places = re.compile(rf"(?<![\w/])(?:{alternatives})(?![\w-])(?:[/\\]{STEP})*")

    def text(self, text: str) -> str:
        """Cut each path to its last part, and remove the addresses of other servers."""
        if "/" not in text and "\\" not in text and ":" not in text and text.isascii():
            return text  # nearly all of a board or of samples
        text = self._places.sub(lambda found: re.split(r"[/\\]", found[0])[-1], text)
        text = _FOLDERS_IN_PROSE.sub("", _ADDRESS_IN_PROSE.sub(ADDRESS, text))
        return text.encode(errors="replace").decode()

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

    def record[M: BaseModel](self, record: M) -> M:
        return record.model_validate(self.json(record.model_dump(mode="json")))


def without_advice(message: str, fixed: bool) -> str:
    """Drop a message's advice that no client can follow. With `fixed` options, that is any flag."""
    return (_ANY_ADVICE if fixed else _LOCAL_ADVICE).sub("", message)


def redact_setting(value: str, name: str = "") -> str:
    """Redact an option's value, a model's name or a signature, where paths may have spaces.

    A path under the working directory stays whole, as does a Hub id, which looks like one.
    """
    if _NAMES_A_PLACE.search(name):
        return ADDRESS
    value = _ADDRESS_IN_SETTING.sub(ADDRESS, _NAMED_ADDRESS.sub(rf"\1{ADDRESS}", value))
    return _FOLDERS_IN_SETTING.sub("", value.rstrip("/\\"))
