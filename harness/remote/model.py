"""The base class for a model behind an API."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from pydantic import JsonValue

from harness.dialogue import Request
from harness.errors import HarnessError, RunError
from harness.provider import Decoding, Identity, LikelihoodRequest, ModelSpec, Reply, Usage
from harness.remote.dispatch import Dispatcher, Transient
from harness.remote.endpoint import Endpoint

T = TypeVar("T")
R = TypeVar("R")

CONCURRENCY = 48
BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4


class RemoteModel(ABC):
    """A subclass writes `send`, and gets concurrency, retries, dry runs and hidden keys."""

    def __init__(self, spec: ModelSpec, endpoint: Endpoint) -> None:
        self.spec, self.endpoint, self.has_replied = spec, endpoint, False

    @abstractmethod
    def send(self, request: Request, decoding: Decoding) -> Reply:
        """Get one reply. It is called from many threads.

        Raise `Transient` to be called again after a wait. Any other error stops the run.
        """

    def identity(self) -> Identity:
        chosen = self.spec.model_dump(
            include={"model", "parameters", "tokenizer", "template"}, exclude_none=True
        )
        return Identity(weights=None, settings=chosen | {"server": self.endpoint.hash})

    def describe(self) -> dict[str, JsonValue]:
        return {"source": self.spec.model, "server": self.endpoint.name}

    def reach(self) -> None:
        self.endpoint.authorization()

    def prompt_texts(self, item: LikelihoodRequest) -> list[str]:
        """The texts that a request is billed for."""
        return [item.request.instruction, *(turn.text for turn in item.request.history)]

    def estimate_usage(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> Usage:
        prompts = completions = 0.0
        for item in requests:
            texts = self.prompt_texts(item)
            prompts += sum(len(t.encode()) / BYTES_PER_TOKEN + _TOKENS_PER_MESSAGE for t in texts)
            completions += len(texts) if item.continuations else decoding.max_new_tokens
        return Usage(
            requests=len(requests), prompt_tokens=int(prompts), completion_tokens=int(completions)
        )

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        return self.dispatch(partial(self._redacted_reply, decoding), requests, self.has_replied)

    def dispatch(
        self, send: Callable[[T], R], items: Sequence[T], proven: bool = False
    ) -> Iterator[tuple[int, R]]:
        """Each item's index and answer, as they come. Errors are raised without their secrets."""
        secrets = self.endpoint.secrets

        def guarded(item: T) -> R:
            try:
                return send(item)
            except (HarnessError, Transient) as error:
                error.args = (secrets.redact_answer(str(error)),)
                raise error from None
            except Exception as error:
                reason = f"{type(error).__name__}: {secrets.quote(error)}"
                failure = RunError(f"A request to {self.endpoint.name} failed: {reason}")
                raise failure.with_traceback(error.__traceback__) from None

        return iter(Dispatcher(guarded, items, self.spec.concurrency or CONCURRENCY, proven))

    def _redacted_reply(self, decoding: Decoding, request: Request) -> Reply:
        reply, redact = self.send(request, decoding), self.endpoint.secrets.redact_answer
        self.has_replied |= reply.failure is None
        return reply._replace(
            text=redact(reply.text),
            failure=reply.failure and redact(reply.failure),
            reasoning=reply.reasoning and redact(reply.reasoning),
        )
