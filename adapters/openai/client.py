"""Sends one request through the SDK, and sorts its failures by what can be done about them."""

import json
import logging
import os
import re
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import openai

from harness.errors import InputError, RunError
from harness.provider import Unanswered

from .dispatch import Transient
from .endpoint import Endpoint
from .wire import Completion

log = logging.getLogger(__name__)

_QUOTA = re.compile(r"insufficient_quota|billing_hard_limit|exceeded your current quota")
_TOO_LONG = re.compile(r"context[ _](length|size|window)|(prompt|input) is too long", re.IGNORECASE)
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt")
_REACH_SECONDS = 20


class Rejected(InputError, Unanswered):
    """The server will not take this request. Another form of it may do."""

    def __init__(self, message: str, status: int, reason: str, parameter: str | None) -> None:
        super().__init__(message)
        self.status, self.reason, self.parameter = status, reason, parameter
        self.too_long = status == 413 or bool(_TOO_LONG.search(reason))
        self.filtered = bool(_FILTERED.search(reason))


class ApiClient:
    """The SDK's errors hold the address and whatever the server echoed, so none is passed on."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.endpoint, self.model = endpoint, model
        self.headers: dict[str, Any] = {}
        if endpoint.has_own_server:  # what the environment adds is meant for the default server
            custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
            names = [line.partition(":")[0].strip() for line in custom if ":" in line]
            names += ["OpenAI-Organization", "OpenAI-Project"]
            self.headers = {name: openai.omit for name in names if name.lower() != "authorization"}
        self.headers["Authorization"] = endpoint.authorization()
        # The SDK's own retries are silent, and would retry a spent quota.
        self.sdk = openai.OpenAI(
            api_key="none", base_url=endpoint.url, default_query=endpoint.query, max_retries=0
        )
        _ENDPOINTS.add(endpoint)

    def complete(self, path: str, body: Mapping[str, object]) -> Completion:
        try:
            # The typed methods walk every request and answer, at several times the cost.
            text = self.sdk.post(
                path,
                cast_to=str,
                body={"model": self.model, **body},
                options={"headers": self.headers},
            )
        except openai.APIError as error:
            failure = self._sort(error)
        else:
            with suppress(ValueError):
                return Completion.model_validate(
                    json.loads(text), context=self.endpoint.redact_answer
                )
            failure = Transient(f"{self.endpoint.name} sent no completion: {self._quote(text)}")
        raise failure  # out here, it has no context for a traceback to show

    def broke_off(self, answer: Completion) -> str:
        """The message for an answer that has a fault."""
        return f"{self.endpoint.name} broke off its answer: {self._quote(answer.fault)}"

    def reach(self) -> None:
        """Ask about the model, which is free. Many servers cannot tell, and that is no fault."""
        try:
            found = self.sdk.models.retrieve(
                self.model, extra_headers=self.headers, timeout=_REACH_SECONDS
            )
        except openai.APIConnectionError as error:
            failure = self._sort(error)
        except openai.APIStatusError as error:
            # A key may be allowed to chat and not to read models.
            wrong_key = error.status_code == 401 and "scope" not in error.message
            if not wrong_key and error.code != "model_not_found":
                return
            failure = self._sort(error)
        except (openai.APIError, ValueError):
            return
        else:
            if date := getattr(found, "shutdown_date", None):
                log.warning("%s is announced to shut down on %s", self.model, self._quote(date))
            return
        raise failure

    def _sort(self, error: openai.APIError) -> Exception:
        server = self.endpoint.name
        if not isinstance(error, openai.APIStatusError):
            return Transient(f"No answer from {server}: {self._quote(error.__cause__ or error)}")
        status, body = error.status_code, error.body
        said = body.get("message") or body.get("detail") or body if isinstance(body, dict) else body
        message = f"{server} answered {status} for {self.model}: {self._quote(said)}"
        reason = self.endpoint.redact(f"{error.code} {error.type} {said}")
        if status == 402 or _QUOTA.search(reason):
            return RunError(f"{message} The quota is spent. The same command resumes the run.")
        if status in (401, 403):
            return InputError(
                f"{message} Check the key ({self.endpoint.key_source}). "
                "The same command then resumes the run."
            )
        # Some servers report a response format that they do not know as a fault of their own.
        passing = status >= 500 and status != 501 and "response_format" not in reason
        if status in (408, 409, 429) or passing:
            return Transient(message, status == 429, _asked_delay(error.response.headers))
        return Rejected(message, status, reason, error.param)

    def _quote(self, said: object) -> str:
        return " ".join(self.endpoint.redact(str(said)).split())[:300].rstrip(".") + "."


def _asked_delay(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * scale
    return None


_ENDPOINTS: weakref.WeakSet[Endpoint] = weakref.WeakSet()


def _redact(record: logging.LogRecord) -> bool:
    for endpoint in list(_ENDPOINTS):
        record.msg, record.args = endpoint.redact(record.getMessage()), None
    return True


# The HTTP library logs each request's address, for any program that logs at INFO.
logging.getLogger("httpx2").addFilter(_redact)
