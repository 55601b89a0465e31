"""Reads `lm-eval:KIND,NAME=VALUE,...`.

That name is shown and stored wherever the model is mentioned, so it may hold no secret. One is
refused before anything is written, and `NAME=env:VARIABLE` brings it in from the environment.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from lm_eval.utils import handle_arg_string

from harness.errors import InputError
from harness.hashing import fingerprint
from harness.provider import ModelSpec
from harness.remote.endpoint import Endpoint
from harness.remote.secrets import Secrets, environment_secrets, may_be_secret, refuse_secret

from . import PREFIX


class Arguments:
    """The kind of an lm-eval model, and the values for its constructor."""

    def __init__(self, name: str) -> None:
        kind, *pairs = (part.strip() for part in PREFIX.sub("", name, count=1).split(","))
        if not re.fullmatch(r"[\w-]+", kind):
            raise InputError("Name lm-eval's model first, as in lm-eval:hf,pretrained=ORG/NAME.")
        self.kind = kind
        self.values: dict[str, Any] = {}
        self._hidden: dict[str, str] = {}
        for place, pair in enumerate(filter(None, pairs), start=1):
            key, equals, value = (part.strip() for part in pair.partition("="))
            if not (equals and key.isidentifier()):
                raise InputError(f"Argument {place} of lm-eval:{kind} is not NAME=VALUE.")
            if key in self.values:
                raise InputError(f"lm-eval:{kind} is given {key} twice.")
            read = self._from_environment if value.startswith("env:") else _literal
            self.values[key] = read(key, value)

    def public(self) -> dict[str, Any]:
        """The values that can be stored. They stay the same when a key is replaced."""
        shown = {key: value for key, value in self.values.items() if key not in self._hidden}
        for key, text in self._hidden.items():
            if not may_be_secret(key):
                shown[key] = server.hash if (server := _endpoint(text)) else fingerprint(text)
        return shown

    def secrets(self) -> Secrets:
        """All values from the environment, where lm-eval's API models also find keys."""
        found = environment_secrets()
        for key, hidden in self._hidden.items():
            if server := _endpoint(hidden):
                found += server.secrets.forms
            elif isinstance(headers := self.values[key], dict):
                found += [word for value in headers.values() for word in str(value).split()]
            else:
                found.append(hidden)
        return Secrets(found)

    def _from_environment(self, key: str, value: str) -> Any:
        # What follows `env:` is never repeated: it may be the key itself, pasted in.
        if not (text := os.environ.get(value.removeprefix("env:"), "").strip()):
            raise InputError(f"The environment variable that {key} names is not set.")
        self._hidden[key] = text
        try:
            return json.loads(text) if text.startswith("{") else text
        except ValueError:
            raise InputError(f"The environment variable that {key} names is not JSON.") from None


def _literal(key: str, text: str) -> Any:
    value = handle_arg_string(text)
    if value is None or isinstance(value, bool):
        return value
    text = str(value)
    refuse_secret(key, text)
    return str(Path(text).expanduser()) if text.startswith("~/") else value


def _endpoint(text: str) -> Endpoint | None:
    is_address = text.startswith(("http://", "https://"))
    return Endpoint(ModelSpec(model="", base_url=text), "OPENAI") if is_address else None
