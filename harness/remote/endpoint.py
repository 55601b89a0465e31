"""A server's address and key, and its HTTP failures. Secrets leave here only in a request."""

import os
import re
import threading
from base64 import b64encode
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.errors import InputError, RunError
from harness.hashing import fingerprint
from harness.provider import ModelSpec, Unanswered
from harness.remote.dispatch import TIMEOUT, TimedOut, Transient, in_thread
from harness.remote.secrets import Secrets, is_secret_parameter

if TYPE_CHECKING:
    from httpx2 import Client, Response


_COUNTING = threading.Lock()
_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit|exceeded your current quota|credit balance is too low"
)
_RETRY_IN = re.compile(
    r"(?:retry|try again) in (?:(\d+)m(?!s))?(\d+(?:\.\d+)?)(m?s)", re.IGNORECASE
)
_PER_MINUTE = re.compile(r"per.?min|\b[TR]PM\b", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) (is )?too long"
    r"|maximum (model|prompt) length"
    r"|token count.*exceeds|max_new_tokens` must be <=|`inputs` must have less|too many tokens",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt|moderation|was flagged")
_NOT_THE_SERVERS_FAULT = re.compile(
    r"response_format|roles? must|role not supported|only user and|no user query", re.IGNORECASE
)
"""Some servers report a request that they or their template cannot take with status 500."""


class Rejected(InputError, Unanswered):
    """The server will not take this request. Another form of it may do."""

    def __init__(self, message: str, status: int, reason: str, parameter: str | None) -> None:
        super().__init__(message)
        self.reason, self.parameter = reason, parameter
        self.too_long = status == 413 or bool(_TOO_LONG.search(reason))
        self.filtered = bool(_FILTERED.search(reason))


class Endpoint:
    """The server that a model's alias names, or else the provider's default server.

    That is read from the environment variables PREFIX_BASE_URL, PREFIX_API_KEY and
    PREFIX_CUSTOM_HEADERS. `vendor_url` stands in for the first, and always needs a key.
    """

    def __init__(self, spec: ModelSpec, prefix: str, vendor_url: str = "") -> None:
        source = "base_url in harness.toml" if spec.base_url is not None else f"{prefix}_BASE_URL"
        # A setting that is present but empty is a mistake, and must not lead to the vendor.
        address = os.environ.get(source, vendor_url) if spec.base_url is None else spec.base_url
        try:
            parts = urlsplit(address.strip())
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not address.strip().isprintable():
            raise InputError(f"{source} must be an address such as http://localhost:8000/v1.")
        origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.url, self.query = origin + parts.path.rstrip("/"), dict(parse_qsl(parts.query))
        self.is_vendor = self.url == vendor_url
        self.has_own_server = spec.base_url is not None and not self.is_vendor
        # The environment's key belongs to the default server, so another gets only one it names.
        self._key_name = spec.api_key_env or (None if self.has_own_server else f"{prefix}_API_KEY")
        self._needs_key = self.is_vendor or bool(spec.api_key_env)
        self._key = os.environ.get(self._key_name or "", "").strip()
        login = [unquote(part or "") for part in (parts.username, parts.password)]
        self._basic = b64encode(":".join(login).encode()).decode() if any(login) else ""
        lines = os.environ.get(f"{prefix}_CUSTOM_HEADERS", "").splitlines()
        pairs = (line.split(":", 1) for line in lines if ":" in line)
        self.custom_headers = {name.strip(): value.strip() for name, value in pairs}
        routing = {name: v for name, v in self.query.items() if not is_secret_parameter(name)}
        unknowns = [*self.query.values(), *parts.path.split("/")]
        if not self.has_own_server:
            unknowns += [word for line in lines for word in line.partition(":")[2].split()]
        secrets = [text for text in unknowns if len(text) > 11 and text not in spec.model]
        secrets += [value for name, value in self.query.items() if name not in routing]
        self.secrets = Secrets([self._key, self._basic, *login, *secrets])
        self.name = self.secrets.redact(origin)
        """Safe to show and store: gateways take keys in the path and the query too."""
        self.hash = fingerprint([self.url, routing])[:8]
        """Tells servers apart, and stays the same when a key is replaced."""
        self.timeout, self._failures = spec.timeout or TIMEOUT, 0

    def authorization(self) -> str:
        """The Authorization header, with a placeholder for a server that needs no key."""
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

    def post(self, path: str, body: Mapping[str, object]) -> Any:
        """The server's JSON answer to a JSON request. A failure is raised as its typed error."""
        from httpx2 import RequestError

        try:
            response = self.in_time(partial(self._client.post, self.url + path, json=body))
        except RequestError as error:
            raise self.no_answer(error) from None
        if not response.is_success:
            raise self.failure(response, path)
        with suppress(ValueError):
            return response.json()
        raise Transient(f"{self.name} sent no JSON: {self.secrets.quote(response.text)}")

    @cached_property
    def _client(self) -> Client:
        from httpx2 import Client, Limits, Timeout

        timeout = Timeout(self.timeout + 1, connect=5)  # it only ends what `in_time` has left
        client = Client(params=self.query, timeout=timeout, limits=Limits())
        client.headers.update({} if self.has_own_server else self.custom_headers)
        client.headers["Authorization"] = self.authorization()
        return client

    def in_time[R](self, request: Callable[[], R]) -> R:
        """The outcome of a request, within a deadline that a trickle of bytes does not put off."""
        future = in_thread(request)
        if wait([future], self.timeout).done:
            return future.result()
        self._count_failure()
        raise TimedOut(f"{self.name} gave no answer within {self.timeout:g} s (--timeout).")

    def take_failures(self) -> int:
        """How many requests have failed since the last call."""
        with _COUNTING:
            count, self._failures = self._failures, 0
        return count

    def _count_failure(self) -> None:
        with _COUNTING:
            self._failures += 1

    def no_answer(self, cause: object) -> Transient:
        self._count_failure()
        return Transient(f"No answer from {self.name}: {self.secrets.quote(cause)}")

    def failure(self, response: Response, subject: str) -> Exception:
        """The error for an HTTP status. Its type says what can be done about it."""
        self._count_failure()
        status, body = response.status_code, _error_body(response)
        fields = body if isinstance(body, dict) else {}
        said = fields.get("message") or fields.get("detail") or body
        message = f"{self.name} answered {status} for {subject}: {self.secrets.quote(said)}"
        reason = self.secrets.redact(f"{fields.get('code')} {fields.get('type')} {said}")
        delay = _asked_delay(response.headers, reason)
        per_minute = _PER_MINUTE.search(response.text) or _RETRY_IN.search(reason)
        if status in (413, 429) and per_minute and "PerDay" not in response.text:
            return Transient(message, True, delay)
        if status == 402 or _QUOTA.search(reason):
            return RunError(f"{message} The quota is spent. The same command resumes the run.")
        if status == 401 or (status == 403 and not _FILTERED.search(reason)):
            advice = f"Check the key ({self.key_source}). The same command then resumes the run."
            return InputError(f"{message} {advice}")
        ours = _NOT_THE_SERVERS_FAULT.search(reason) or _TOO_LONG.search(reason)
        if status in (408, 409, 429) or (status >= 500 and status != 501 and not ours):
            return Transient(message, status == 429, delay)
        return Rejected(message, status, reason, fields.get("param"))


def _error_body(response: Response) -> object:
    try:
        body = response.json()
    except ValueError:
        return response.text
    body = body[0] if isinstance(body, list) and body else body
    return body.get("error", body) if isinstance(body, dict) else body


def _asked_delay(headers: Mapping[str, str], reason: str) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * scale
    if said := _RETRY_IN.search(reason):
        return 60 * int(said[1] or 0) + float(said[2]) * (0.001 if said[3] == "ms" else 1)
    return None
