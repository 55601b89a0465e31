"""Takes addresses and private paths out of text that others will read."""

import re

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


def redact_prose(text: str) -> str:
    """A message with each path cut to its last part, and without addresses."""
    return _FOLDERS_IN_PROSE.sub("", _ADDRESS_IN_PROSE.sub(ADDRESS, text))


def redact_setting(value: str, name: str = "") -> str:
    """The same for an option's value, a model's name or a signature, where paths may have spaces.

    A path under the working directory stays whole, as does a Hub id, which looks like one.
    """
    if _NAMES_A_PLACE.search(name):
        return ADDRESS
    value = _ADDRESS_IN_SETTING.sub(ADDRESS, _NAMED_ADDRESS.sub(rf"\1{ADDRESS}", value))
    return _FOLDERS_IN_SETTING.sub("", value.rstrip("/\\"))
