"""The base class for a model behind an API."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

from pydantic import JsonValue

from harness.dialogue import Request, Turn, describe
from harness.errors import HarnessError, RunError
from harness.provider import (
    Decoding,
    Identity,
    LikelihoodRequest,
    Likelihoods,
    ModelSpec,
    Reply,
    Spending,
    Unanswered,
    Usage,
)
from harness.remote.cache import AnswerCache
from harness.remote.cost import charge, priced, reserved
from harness.remote.dispatch import Dispatcher, Transient
from harness.remote.endpoint import Endpoint

log = logging.getLogger(__name__)

CONCURRENCY = 48
BYTES_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4


class RemoteModel(ABC):
    """A subclass writes `send`, and gets concurrency, retries, dry runs and hidden keys."""

    def __init__(self, spec: ModelSpec, endpoint: Endpoint) -> None:
        self.spec, self.endpoint, self.has_replied = spec, endpoint, False
        self.spending = Spending()
        self._witness = Request(("", 1), "", (Turn("user", "Hello."),))
        """A request that a working server answers: the last that it did, once there is one."""

    @abstractmethod
    def send(self, request: Request, decoding: Decoding) -> Reply:
        """Get one reply. It is called from many threads.

        Raise `Transient` to be called again after a wait. A request that keeps failing, or is
        `Rejected`, is unanswered if the server answers another. Any other error stops the run.
        """

    def identity(self) -> Identity:
        chosen = self.spec.model_dump(
            include={"model", "parameters", "tokenizer", "template", "layout", "context_window"},
            exclude_none=True,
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
            completions += len(texts) if item.continuations else self.token_limit(decoding)
        usage = Usage(
            requests=len(requests), prompt_tokens=int(prompts), completion_tokens=int(completions)
        )
        return priced(usage, self.spec.price)

    def token_limit(self, decoding: Decoding) -> int:
        """The most tokens that a reply is given."""
        return decoding.max_new_tokens

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        return self._cache.replies(self._ask, requests, decoding)

    @cached_property
    def _cache(self) -> AnswerCache:
        return AnswerCache(self.identity())

    def _ask(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        send = partial(self._redacted_reply, decoding)

        def lose(error: Unanswered) -> Reply:
            try:
                witness = send(self._witness)
            except Exception:
                raise error from None  # the fault is the server's, and the run can resume
            if witness.failure and not self.has_replied:
                raise error
            log.warning("No reply in %s. %s", describe(requests[error.index].key), error.reason)
            return Reply("", failure=error.reason, usage=witness.usage)

        return self.dispatch(send, requests, self.has_replied, lose)

    def paid[A: (Reply, Likelihoods)](
        self, send: Callable[[], A], item: LikelihoodRequest, decoding: Decoding
    ) -> A:
        """The answer of `send`, if the limit on cost allows it, with its cost in its usage."""
        price = self.spec.price
        most = self.estimate_usage([item], decoding).cost if price else 0.0
        with reserved(self.spending, self.spec.max_cost if price else None, most):
            answer = send()
            usage = answer.usage and priced(answer.usage, price)
            guessed = usage.uncounted if usage else 1
            charge(self.spending, (usage.cost if usage else 0.0) + guessed * most)
        if usage and (failed := self.endpoint.take_failures()):
            usage = usage.model_copy(update={"failed": failed})
        return answer._replace(usage=usage)

    def dispatch[T, R](
        self,
        send: Callable[[T], R],
        items: Sequence[T],
        proven: bool = False,
        lose: Callable[[Unanswered], R] | None = None,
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

        return iter(Dispatcher(guarded, items, self.spec.concurrency or CONCURRENCY, proven, lose))

    def _redacted_reply(self, decoding: Decoding, request: Request) -> Reply:
        item, redact = LikelihoodRequest(request, ()), self.endpoint.secrets.redact_answer
        reply = self.paid(partial(self.send, request, decoding), item, decoding)
        if reply.failure is None:
            self.has_replied, self._witness = True, request
        return reply._replace(
            text=redact(reply.text),
            failure=reply.failure and redact(reply.failure),
            reasoning=reply.reasoning and redact(reply.reasoning),
        )
