"""Gets one reply from `/chat/completions`."""

import logging
import threading
from dataclasses import replace

from harness.dialogue import Request
from harness.hashing import fingerprint
from harness.provider import Decoding, Reply
from harness.usage import Usage

from .client import Client, Rejected
from .dialect import REASONING_TOKENS, Dialect
from .wire import Choice

log = logging.getLogger(__name__)


class Chat:
    """Shared by the threads of a stage, so that what one learns of the server serves them all."""

    def __init__(self, client: Client, dialect: Dialect) -> None:
        self.client, self.dialect, self._lock = client, dialect, threading.Lock()
        self.has_answered = False

    def reply(self, request: Request, decoding: Decoding) -> Reply:
        whole, spent = request, Usage()
        while True:
            dialect = self.dialect
            sent = dialect.parameters(decoding)
            body = {**sent, "messages": dialect.messages(request)}
            if "seed" in sent:  # with one seed, all turns would draw the same random numbers
                body["seed"] = int(fingerprint([sent["seed"], *request.key]), 16) % 2**31
            try:
                answer = self.client.complete("/chat/completions", body)
            except Rejected as rejection:
                if rejection.too_long and (shorter := shorten(request)):
                    request = shorter
                elif rejection.too_long or rejection.filtered:
                    return Reply("", failure=str(rejection), usage=spent)
                elif better := dialect.after(rejection, decoding):
                    self._learn(dialect, better)
                else:
                    raise
                continue
            choice, usage = answer.choices[0], answer.cost(sent)
            spent = Usage.total([spent, usage])
            thought = usage.reasoning_tokens or not choice.message.content
            roomier = replace(dialect, reasoning_tokens=REASONING_TOKENS)
            if (
                choice.finish_reason == "length"
                and thought
                and roomier.parameters(decoding) != sent
            ):
                self._learn(dialect, roomier)
                continue
            self.has_answered = True
            return _read(choice)._replace(truncated=request is not whole, usage=spent)

    def _learn(self, tried: Dialect, better: Dialect) -> None:
        with self._lock:
            if self.dialect is not tried:
                return
            self.dialect = better
        model = self.client.model
        for name in better.dropped - tried.dropped - {"reasoning_effort"}:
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
    message, cut_short = choice.message, choice.finish_reason == "length"
    if message.refusal:
        return Reply(message.refusal.strip(), refused=True)
    if choice.finish_reason == "content_filter":
        return Reply(message.content or "", failure="The server's content filter stopped it.")
    if cut_short and not message.content:
        return Reply("", cut_short=True, failure="The token limit ran out before any text came.")
    if message.content is None:
        return Reply("", failure="The server's answer held no text.")
    return Reply(message.content.strip(), cut_short=cut_short)
