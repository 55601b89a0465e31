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

from ..openai.endpoint import Endpoint
from . import PREFIX

_SECRET_NAME = re.compile(
    r"key$|secret|passw|auth|credential|header|^token$|(api|access|bearer|hf|hub|session)_token$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"(sk-|hf_)[\w-]{20,}$|Bearer\s")
# Gateways take keys as the user name, in the query, or as a part of the path.
_SECRET_ADDRESS = re.compile(r"://[^/]*@|://.*[?#]|://[^/]*/(.*/)?[^/]{12}")
_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET)$")


class Arguments:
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
            if not _SECRET_NAME.search(key):
                shown[key] = _endpoint(text).hash if _is_address(text) else fingerprint(text)
        return shown

    def redact(self, text: str) -> str:
        """lm-eval's API models read keys from the environment too, and servers repeat them."""
        secrets = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]
        for key, hidden in self._hidden.items():
            if _is_address(hidden):
                text = _endpoint(hidden).redact(text)
            elif isinstance(headers := self.values[key], dict):
                secrets += [word for value in headers.values() for word in str(value).split()]
            else:
                secrets.append(hidden)
        for secret in sorted((s.strip() for s in secrets), key=len, reverse=True):
            text = text.replace(secret, "[hidden]") if len(secret) > 3 else text
        return text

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
    if _SECRET_NAME.search(key) or _SECRET_VALUE.match(text) or _SECRET_ADDRESS.search(text):
        raise InputError(
            f"{key} may hold a key, and a model's name is stored with its results. Put the value "
            f"in an environment variable, and write {key}=env:VARIABLE."
        )
    return str(Path(text).expanduser()) if text.startswith("~/") else value


def _is_address(text: str) -> bool:
    return text.startswith(("http://", "https://"))


def _endpoint(address: str) -> Endpoint:
    return Endpoint(ModelSpec(model="", base_url=address))
