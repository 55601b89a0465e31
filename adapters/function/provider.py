"""A Python function as a provider."""

import inspect
import json
import logging
import uuid
from annotationlib import Format
from asyncio import CancelledError
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from harness.dialogue import Request, describe
from harness.errors import InputError
from harness.models.names import FUNCTIONS
from harness.models.reasoning import without_reasoning
from harness.provider import Decoding, Identity, LikelihoodRequest, ModelSpec, Prompt, Reply, Usage
from harness.remote.dispatch import TIMEOUT, Dispatcher
from harness.remote.messages import plain_messages

from .calling import Overdue, call, describe_error, stdout_to_stderr
from .code import code_fingerprint
from .loading import load_function

log = logging.getLogger(__name__)

_FAILURES_SHOWN = 5


class FunctionModel:
    """Calls the function for one reply at a time, unless a concurrency says that more are safe."""

    def __init__(self, spec: ModelSpec) -> None:
        self.name, self.seconds = spec.model, spec.timeout or TIMEOUT
        self.concurrency = spec.concurrency or 1
        given = FUNCTIONS.get(self.name)
        self.function = load_function(self.name) if given is None else given
        self.keeps_history = _takes_session(self.name, self.function)
        """Whether the function remembers each conversation, which thus cannot be forked."""
        self._code = code_fingerprint(self.function, just_loaded=given is None)
        self._sessions: dict[str, str] = {}
        self._failures = 0

    def identity(self) -> Identity:
        return Identity(weights=None, settings={"code": self._code})

    def reach(self) -> None:
        """Do nothing: the function was found when it was opened."""

    def estimate_usage(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> Usage:
        return Usage(requests=len(requests), uncounted=len(requests))

    def prompt(self, item: LikelihoodRequest, decoding: Decoding) -> Prompt:
        return Prompt(json.dumps(plain_messages(item.request), ensure_ascii=False), [])

    def check(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> None:
        if self.keeps_history and any(_has_replies(item.request) for item in requests):
            raise self._cannot_replay()

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        with stdout_to_stderr():
            for wave in self._waves(requests):
                for place, reply in self._replies([requests[index] for index in wave]):
                    if reply.failure and self._failures < _FAILURES_SHOWN:
                        self._failures += 1
                        where = describe(requests[wave[place]].key)
                        log.warning("No reply in %s. %s", where, reply.failure)
                    yield wave[place], reply

    def _replies(self, requests: Sequence[Request]) -> Iterable[tuple[int, Reply]]:
        if self.concurrency == 1:
            return enumerate(map(self._reply, requests))
        return Dispatcher(self._reply, requests, self.concurrency, proven=True)

    def _waves(self, requests: Sequence[Request]) -> list[list[int]]:
        """The requests' indexes, in groups that may run at once: one for each session in each."""
        if not self.keeps_history:
            return [list(range(len(requests)))]
        waves, taken = defaultdict[int, list[int]](list), defaultdict[str, int](int)
        for index, request in enumerate(requests):
            waves[taken[request.key[0]]].append(index)
            taken[request.key[0]] += 1
        return list(waves.values())

    def _reply(self, request: Request) -> Reply:
        keywords = {"session": self._session(request)} if self.keeps_history else {}
        try:
            text = call(partial(self.function, plain_messages(request), **keywords), self.seconds)
        except Overdue:
            return self._failed(f"did not return within {self.seconds:g} s (--timeout).")
        except (Exception, SystemExit, CancelledError) as error:
            return self._failed(f"raised {describe_error(error)}")
        if not isinstance(text, str):
            return self._failed(f"returned {_kind(text)}, and not text.")
        if not (text := text.encode(errors="replace").decode().strip()):
            return self._failed("returned no text.")
        return without_reasoning(Reply(text, usage=Usage(requests=1, uncounted=1)))

    def _failed(self, what: str) -> Reply:
        return Reply("", failure=f"{self.name} {what}")

    def _session(self, request: Request) -> str:
        """The id of the request's conversation. It is new at every opening, and in every run."""
        dialogue = request.key[0]
        if not _has_replies(request):
            self._sessions[dialogue] = str(uuid.uuid4())
        if dialogue not in self._sessions:
            raise self._cannot_replay()
        return self._sessions[dialogue]

    def _cannot_replay(self) -> InputError:
        return InputError(
            f"{self.name} takes `session`, so it keeps its own history and cannot be given a "
            "recorded one. Use harness audit, harness simulate or scripts of user lines, or a "
            "function that takes only `messages`."
        )


def _takes_session(name: str, function: Callable[..., Any]) -> bool:
    """Whether the function has a `session` parameter. One that cannot be called is refused."""
    try:
        # Annotations may name what only a type checker imports, so they are not evaluated.
        signature = inspect.signature(function, annotation_format=Format.STRING)
    except ValueError:  # some built-in functions do not tell
        return False
    keywords = {"session": ""} if "session" in signature.parameters else {}
    try:
        signature.bind([], **keywords)
    except TypeError as error:
        raise InputError(f"{name} must take (messages) or (messages, session): {error}.") from None
    return bool(keywords)


def _has_replies(request: Request) -> bool:
    return any(speaker == "agent" for speaker, _ in request.history)


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"
