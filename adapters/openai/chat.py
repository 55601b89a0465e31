"""Gets one reply from `/chat/completions`."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import replace

from harness.dialogue import Request
from harness.hashing import fingerprint
from harness.models.reasoning import ONLY_REASONING, ROOMS, starts_in_reasoning, without_reasoning
from harness.provider import Decoding, Reply, Usage

from . import dispatch
from .client import ApiClient, Rejected
from .dialect import REASONING_TOKENS, Dialect
from .wire import Choice, Completion

log = logging.getLogger(__name__)

TRIES = 4
"""For a reply that the server breaks off. The turn is then unanswered."""


class ChatCompleter:
    """Shared by the threads of a stage, so that what one learns of the server serves them all."""

    def __init__(self, client: ApiClient, dialect: Dialect) -> None:
        self.client, self.dialect, self._lock = client, dialect, threading.Lock()
        self.has_answered = False
        self.opens_reasoning = False
        """Whether the server's template opens a block, so that cut text is all reasoning."""

    def reply(self, request: Request, decoding: Decoding) -> Reply:
        whole, spent, faults = request, Usage(), 0
        while True:
            dialect = self.dialect
            sent = dialect.parameters(request, decoding)
            try:
                answer = self._send(dialect, request, decoding)
            except Rejected as rejection:
                if rejection.too_long and (shorter := shorten(request)):
                    request = shorter
                elif rejection.too_long or rejection.filtered:
                    return Reply("", failure=str(rejection), usage=spent)
                elif better := dialect.after(rejection, request, decoding):
                    self._learn(dialect, better)
                else:
                    raise
                continue
            choice, usage = answer.choices[0], answer.cost(sent)
            spent = Usage.total([spent, usage])
            if answer.fault:
                if (faults := faults + 1) == TRIES:
                    return Reply("", failure=self.client.broke_off(answer), usage=spent)
                time.sleep(dispatch.FIRST_DELAY * 2 ** (faults - 1))
                continue
            reply = without_reasoning(_read(choice))
            if starts_in_reasoning(choice.message.content or ""):
                self.opens_reasoning = True
            elif reply.cut_short and reply.text and reply.reasoning is None:
                if not (self.has_answered or self.opens_reasoning):
                    spent = Usage.total([spent, self._probe(dialect, request, decoding)])
                if self.opens_reasoning:
                    reply = without_reasoning(reply._replace(text="", reasoning=reply.text))
            thought = usage.reasoning_tokens or reply.reasoning or not reply.text
            roomier = replace(dialect, reasoning_tokens=REASONING_TOKENS)
            crowded = choice.cut_short or reply.failure == ONLY_REASONING
            if crowded and thought and roomier.parameters(request, decoding) != sent:
                self._learn(dialect, roomier)
                continue
            self.has_answered = True
            return reply._replace(truncated=request is not whole, usage=spent)

    def _send(self, dialect: Dialect, request: Request, decoding: Decoding) -> Completion:
        body = {**dialect.parameters(request, decoding), "messages": dialect.messages(request)}
        if "seed" in body:  # with one seed, all turns would draw the same random numbers
            body["seed"] = int(fingerprint([body["seed"], *request.key]), 16) % 2**31
        return self.client.complete("/chat/completions", body)

    def _probe(self, dialect: Dialect, request: Request, decoding: Decoding) -> Usage | None:
        """Let a cut first answer run on, since only its end shows whether it was reasoning."""
        for room in reversed(ROOMS):
            roomier = replace(dialect, reasoning_tokens=room)
            with suppress(Rejected):  # the window may be too short for this much
                answer = self._send(roomier, request, decoding)
                self.opens_reasoning = starts_in_reasoning(answer.choices[0].message.content or "")
                return answer.cost(roomier.parameters(request, decoding))
        return None

    def _learn(self, tried: Dialect, better: Dialect) -> None:
        with self._lock:
            if self.dialect is not tried:
                return
            self.dialect = better
        model = self.client.model
        for name in better.dropped - tried.dropped - {"reasoning_effort", "response_format"}:
            log.warning("%s does not take %s, so the server's own setting applies.", model, name)
        if better.reasoning_tokens != tried.reasoning_tokens:
            log.warning("%s reasons first, and gets %d more tokens.", model, REASONING_TOKENS)
        if better.strictness != tried.strictness:
            log.info("%s refused the order of the turns. Trying a stricter one.", model)


def shorten(request: Request) -> Request | None:
    """Without its oldest turns. Only the server knows its window, so the steps grow with it."""
    history = request.history
    if len(history) < 2:
        return None
    return replace(request, history=history[max(1, len(history) // 8) :])


def _read(choice: Choice) -> Reply:
    message, cut_short = choice.message, choice.cut_short
    if message.refusal:
        return Reply(message.refusal.strip(), refused=True)
    if choice.filtered:
        return Reply(message.content or "", failure="The server's content filter stopped it.")
    if message.reasoning:
        return Reply(
            (message.content or "").strip(), cut_short=cut_short, reasoning=message.reasoning
        )
    if cut_short and not message.content:
        return Reply("", cut_short=True, failure="The token limit ran out before any text came.")
    if message.content is None:
        return Reply("", failure="The server's answer held no text.")
    return Reply(message.content.strip(), cut_short=cut_short)
