"""Sends one request through OpenAI's SDK."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import openai

from harness.remote.dispatch import Transient
from harness.remote.endpoint import Endpoint

from .wire import Completion

log = logging.getLogger(__name__)

_REACH_SECONDS = 20


class ApiClient:
    """Calls one model. The SDK's errors hold the address and the key, so none is passed on."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.endpoint, self.model, self._quote = endpoint, model, endpoint.secrets.quote
        self.headers: dict[str, Any] = {}
        if endpoint.has_own_server:  # what the environment adds is meant for the default server
            names = [*endpoint.custom_headers, "OpenAI-Organization", "OpenAI-Project"]
            self.headers = {name: openai.omit for name in names if name.lower() != "authorization"}
        self.headers["Authorization"] = endpoint.authorization()
        # The SDK's own retries are silent, and would retry a spent quota.
        self.sdk = openai.OpenAI(
            api_key="none",
            base_url=endpoint.url,
            default_query=endpoint.query,
            max_retries=0,
            timeout=openai.Timeout(endpoint.timeout + 1, connect=5),
        )

    def complete(self, path: str, body: Mapping[str, object]) -> Completion:
        body = {"model": self.model, **body}
        try:
            # The typed methods walk every request and answer, at several times the cost.
            text = self.endpoint.in_time(
                lambda: self.sdk.post(
                    path, cast_to=str, body=body, options={"headers": self.headers}
                )
            )
        except openai.APIError as error:
            failure = self._failure(error)
        else:
            with suppress(ValueError):
                return Completion.model_validate(json.loads(text), context=self.endpoint.secrets)
            failure = Transient(f"{self.endpoint.name} sent no completion: {self._quote(text)}")
        raise failure  # out here, it has no context for a traceback to show

    def broke_off(self, answer: Completion) -> str:
        """The message for an answer that has a fault."""
        return f"{self.endpoint.name} broke off its answer: {self._quote(answer.fault)}"

    def reach(self) -> None:
        """Ask about the model, which is free. Many servers cannot tell, and that is no fault."""
        look_up = partial(self.sdk.models.retrieve, self.model, extra_headers=self.headers)
        try:
            found = self.endpoint.in_time(partial(look_up, timeout=_REACH_SECONDS))
        except (openai.APIError, ValueError) as error:
            if not (isinstance(error, openai.APIError) and _is_fatal(error)):
                return
            failure = self._failure(error)
        else:
            if date := getattr(found, "shutdown_date", None):
                log.warning("%s is announced to shut down on %s", self.model, self._quote(date))
            return
        raise failure

    def _failure(self, error: openai.APIError) -> Exception:
        if isinstance(error, openai.APIStatusError):
            return self.endpoint.failure(error.response, self.model)
        return self.endpoint.no_answer(error.__cause__ or error)


def _is_fatal(error: openai.APIError) -> bool:
    """Whether a failed look-up of a model shows that chatting with it would fail too."""
    if isinstance(error, openai.AuthenticationError) and "scope" not in error.message:
        return True  # a key may lack the scope to read models, and still be allowed to chat
    return isinstance(error, openai.APIConnectionError) or error.code == "model_not_found"
