"""Gets one reply from `/chat/completions`."""

import logging
import math
import threading
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from harness.dialogue import Request
from harness.models.reasoning import ONLY_REASONING, ROOMS, starts_in_reasoning, without_reasoning
from harness.provider import Decoding, ModelSpec, Reply, Usage, request_seed
from harness.remote.dispatch import retry_broken
from harness.remote.endpoint import Endpoint, Rejected
from harness.remote.model import RemoteModel
from harness.remote.window import Window, shorten

from .client import ApiClient
from .compatibility import Compatibility
from .wire import Choice, Completion

log = logging.getLogger(__name__)

_FEWEST_BYTES_PER_TOKEN = 3


class ChatModel(RemoteModel):
    """Replies through the chat endpoint. What one thread learns of the server serves them all."""

    def __init__(self, name: str, spec: ModelSpec, endpoint: Endpoint, compat: Compatibility):
        super().__init__(spec, endpoint)
        self.name, self.compat, self._lock = name, compat, threading.Lock()
        self.opens_reasoning = False
        """Whether the server's template opens a block, so that cut text is all reasoning."""
        self._windows: dict[int, Window] = {}

    @cached_property
    def client(self) -> ApiClient:
        return ApiClient(self.endpoint, self.name)

    def token_limit(self, decoding: Decoding) -> int:
        return decoding.max_new_tokens + self.compat.room

    def _window(self, decoding: Decoding) -> Window:
        """What is known of the room that is left for a prompt, beside a reply of this length."""
        limit = self.token_limit(decoding)
        tokens = (self.spec.context_window or math.inf) - limit
        return self._windows.setdefault(limit, Window(tokens * _FEWEST_BYTES_PER_TOKEN))

    def send(self, request: Request, decoding: Decoding) -> Reply:
        whole, costs = request, list[Usage]()
        while True:
            compat, window = self.compat, self._window(decoding)
            request = window.fit(request)
            complete = partial(self._complete, request, decoding, costs)
            try:
                answer = retry_broken(partial(complete, compat), lambda found: bool(found.fault))
            except Rejected as rejection:
                if rejection.too_long and (tighter := compat.with_less_room()):
                    self._learn(compat, tighter)
                elif rejection.too_long and (shorter := shorten(request)):
                    window.refused(request)
                    request = shorter
                elif rejection.too_long or rejection.filtered:
                    return Reply("", failure=str(rejection), usage=Usage.total(costs))
                elif better := compat.after(rejection, request, decoding):
                    self._learn(compat, better)
                else:
                    raise
                continue
            if answer.fault:
                return Reply("", failure=self.client.broke_off(answer), usage=Usage.total(costs))
            choice, reasoning_tokens = answer.choices[0], costs[-1].reasoning_tokens
            dropped = window.took(request, costs[-1].prompt_tokens)
            reply = without_reasoning(_read(choice))
            if reply.cut_short and reply.text and reply.reasoning is None:
                if not (self.has_replied or self.opens_reasoning):
                    # Let a first answer run on, since only its end shows whether it was reasoning.
                    for room in reversed(ROOMS):
                        with suppress(Rejected):  # the window may be too short for this much
                            complete(replace(compat, room=room))
                            break
                if self.opens_reasoning:
                    reply = without_reasoning(reply._replace(text="", reasoning=reply.text))
            thought = reasoning_tokens or reply.reasoning or not reply.text
            crowded = thought and (choice.cut_short or reply.failure == ONLY_REASONING)
            roomier = replace(compat, room=compat.most_room)
            sent = compat.parameters(request, decoding)
            if not crowded or roomier.parameters(request, decoding) == sent:
                truncated = dropped or request is not whole
                return reply._replace(truncated=truncated, usage=Usage.total(costs))
            self._learn(compat, roomier)

    def _complete(
        self, request: Request, decoding: Decoding, costs: list[Usage], compat: Compatibility
    ) -> Completion:
        """The server's answer to one request. Its usage is added to `costs`."""
        sent = compat.parameters(request, decoding)
        body = {**sent, "messages": compat.messages(request)}
        if isinstance(seed := sent.get("seed"), int):
            body["seed"] = request_seed(seed, request.key) % 2**31
        answer = self.client.complete("/chat/completions", body)
        costs.append(answer.cost(sent))
        if not answer.fault and starts_in_reasoning(answer.choices[0].message.content or ""):
            self.opens_reasoning = True
        return answer

    def _learn(self, tried: Compatibility, better: Compatibility) -> None:
        with self._lock:
            if self.compat is not tried:
                return
            self.compat = better
        model = self.name
        for name in better.dropped - tried.dropped - {"reasoning_effort", "response_format"}:
            log.warning("%s does not take %s, so the server's own setting applies.", model, name)
        if better.room > tried.room:
            log.warning("%s reasons first, and gets up to %d more tokens.", model, better.room)
        if better.strictness != tried.strictness:
            log.info("%s refused the order of the turns. Trying a stricter one.", model)


def _read(choice: Choice) -> Reply:
    message, cut_short = choice.message, choice.cut_short
    text = (message.content or "").strip()
    if message.refusal:
        return Reply(message.refusal.strip(), refused=True)
    if choice.filtered:
        return Reply(message.content or "", failure="The server's content filter stopped it.")
    if message.tools and not text:
        called = ", ".join(message.tools)
        return Reply("", failure=f"The model called a tool ({called}) and gave no reply.")
    if message.reasoning:
        return Reply(text, cut_short=cut_short, reasoning=message.reasoning)
    if cut_short and not message.content:
        return Reply("", cut_short=True, failure="The token limit ran out before any text came.")
    if message.content is None:
        return Reply("", failure="The server's answer held no text.")
    return Reply(text, cut_short=cut_short)
