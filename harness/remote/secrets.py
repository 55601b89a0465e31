"""What counts as a secret, and how secrets are taken out of text.

The tests of a name differ in breadth because a false match differs in cost: it may make two models
look alike, or only ask the user for an environment variable, or cost nothing.
"""

import json
import logging
import os
import re
import weakref
from collections.abc import Iterable
from urllib.parse import quote

from harness.errors import InputError

_SURE_NAME = re.compile(r"(?:^|_)(?:api_?key|secret|password|(?:access|auth|api)_token)$")
_LIKELY_NAME = re.compile(
    r"key$|secret|passw|auth|credential|header|^token$|(api|access|bearer|hf|hub|session)_token$",
    re.IGNORECASE,
)
_QUERY_NAME = re.compile(r"key|token|secret|sig|auth|pass|code", re.IGNORECASE)
# Gateways take keys as the user name, in the query, or as a part of the path.
_LIKELY_VALUE = re.compile(
    r"^(sk-|hf_)[\w-]{20,}$|^Bearer\s|://[^/]*@|://.*[?#]|://[^/]*/(.*/)?[^/]{12}"
)
_ORDINARY = re.compile(r"[A-Za-z]{1,11}|\d{1,5}")
"""Such as `none` or `ollama`, which servers that need no key are given, and a reply may say."""


def is_secret_option(name: str) -> bool:
    """Whether an option surely holds a secret, and so can be left out of a model's identity."""
    return bool(_SURE_NAME.search(name))


def may_be_secret(name: str, value: str = "") -> bool:
    """Whether an option's name or value suggests a secret, so that it must not be stored."""
    return bool(_LIKELY_NAME.search(name) or _LIKELY_VALUE.search(value))


def refuse_secret(name: str, value: str) -> None:
    """Raise if an option in a model's name may hold a secret."""
    if may_be_secret(name, value):
        raise InputError(
            f"{name} may hold a key, and a model's name is stored with its results. Put the value "
            f"in an environment variable, and write {name}=env:VARIABLE."
        )


def is_secret_parameter(name: str) -> bool:
    """Whether a parameter in an address's query is taken for a secret."""
    return bool(_QUERY_NAME.search(name))


def environment_secrets() -> list[str]:
    return [
        value for name, value in os.environ.items() if name.endswith(("KEY", "TOKEN", "SECRET"))
    ]


class Secrets:
    """Texts to hide, whether they stand as they are, in an address or in JSON."""

    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {form for s in map(str.strip, secrets) if len(s) > 3 for form in _spellings(s)}
        self.forms = sorted(forms, key=len, reverse=True)
        _IN_USE.add(self)

    def redact(self, text: str) -> str:
        for secret in self.forms:
            text = text.replace(secret, "[hidden]")
        return text

    def redact_answer(self, text: str) -> str:
        """Like `redact`, for text that is scored: an ordinary word is a key only in its header."""
        for secret in self.forms:
            lead = "Bearer " if _ORDINARY.fullmatch(secret) else ""
            text = text.replace(lead + secret, f"{lead}[hidden]")
        return text

    def quote(self, said: object) -> str:
        """What a server said, as one short sentence that is safe to show."""
        return " ".join(self.redact(str(said)).split())[:300].rstrip(".") + "."


def _spellings(secret: str) -> tuple[str, ...]:
    in_json = json.dumps(secret)[1:-1]
    in_address = (quote(secret, safe, errors="replace") for safe in ("/", ""))
    return secret, *in_address, in_json, in_json.replace("/", "\\/")


_IN_USE: weakref.WeakSet[Secrets] = weakref.WeakSet()


def _redact_record(record: logging.LogRecord) -> bool:
    for secrets in list(_IN_USE):
        record.msg, record.args = secrets.redact(record.getMessage()), None
    return True


# The HTTP library logs each request's address, for any program that logs at INFO.
logging.getLogger("httpx2").addFilter(_redact_record)
