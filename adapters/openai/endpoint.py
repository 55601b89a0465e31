"""A server's address and key. Whatever may be secret leaves this file only in a request."""

import json
import os
import re
from base64 import b64encode
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from harness.errors import InputError
from harness.hashing import fingerprint
from harness.provider import ModelSpec

OPENAI_URL = "https://api.openai.com/v1"
_SECRET_NAME = re.compile(r"key|token|secret|sig|auth|pass|code", re.IGNORECASE)
_ORDINARY = re.compile(r"[A-Za-z]{1,11}|\d{1,5}")
"""Such as `none` or `ollama`, which servers that need no key are given, and a reply may say."""


class Endpoint:
    def __init__(self, spec: ModelSpec) -> None:
        source = "base_url in harness.toml" if spec.base_url is not None else "OPENAI_BASE_URL"
        # A setting that is present but empty is a mistake, and must not lead to OpenAI.
        address = os.environ.get(source, OPENAI_URL) if spec.base_url is None else spec.base_url
        try:
            parts = urlsplit(address.strip())
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not address.strip().isprintable():
            raise InputError(f"{source} must be an address such as http://localhost:8000/v1.")
        origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.url, self.query = origin + parts.path.rstrip("/"), dict(parse_qsl(parts.query))
        self.is_openai = self.url == OPENAI_URL
        self.has_own_server = spec.base_url is not None and not self.is_openai
        # OPENAI_API_KEY belongs to the default server, so another gets only the key it names.
        self._key_name = spec.api_key_env or (None if self.has_own_server else "OPENAI_API_KEY")
        self._needs_key = self.is_openai or bool(spec.api_key_env)
        self._key = os.environ.get(self._key_name or "", "").strip()
        login = [unquote(part or "") for part in (parts.username, parts.password)]
        self._basic = b64encode(":".join(login).encode()).decode() if any(login) else ""
        unknowns = [*self.query.values(), *parts.path.split("/")]
        if not self.has_own_server:
            headers = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
            unknowns += [word for line in headers for word in line.partition(":")[2].split()]
        unknowns = [text for text in unknowns if text not in spec.model]
        secrets = [self._key, self._basic, *login, *(text for text in unknowns if len(text) > 11)]
        secrets += [value for name, value in self.query.items() if _SECRET_NAME.search(name)]
        forms = {form for s in secrets if len(s) > 3 for form in _spellings(s)}
        self._secrets = sorted(forms, key=len, reverse=True)

        self.name = self.redact(origin)
        """Safe to show and store: gateways take keys in the path and the query too."""
        routing = {name: v for name, v in self.query.items() if not _SECRET_NAME.search(name)}
        self.hash = fingerprint([self.url, routing])[:8]
        """Tells servers apart, and stays the same when a key is replaced."""

    def authorization(self) -> str:
        """The header's value. A server of one's own often needs no key, but the SDK sends one."""
        if self._needs_key and not self._key:
            raise InputError(f"{self.name} needs a key: set {self.key_source}.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{self.key_source} holds characters that no key has.")
        return f"Basic {self._basic}" if self._basic else f"Bearer {self._key or 'none'}"

    @property
    def key_source(self) -> str:
        if self._key_name is None:
            return "api_key_env in harness.toml"
        if re.fullmatch(r"[A-Z]+(_[A-Z0-9]+)*", self._key_name):
            return self._key_name
        return "the environment variable that api_key_env names"  # it may be a key, pasted in

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text

    def redact_answer(self, text: str) -> str:
        """Like `redact`, for text that is scored: an ordinary word is a key only in its header."""
        for secret in self._secrets:
            lead = "Bearer " if _ORDINARY.fullmatch(secret) else ""
            text = text.replace(lead + secret, f"{lead}[hidden]")
        return text


def _spellings(secret: str) -> tuple[str, ...]:
    """As it is, in an address, and in JSON."""
    in_json = json.dumps(secret)[1:-1]
    return secret, quote(secret), quote(secret, safe=""), in_json, in_json.replace("/", "\\/")
