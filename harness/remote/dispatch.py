"""Keeps many requests in flight, slows down when the server asks, and loses no answer."""

import heapq
import logging
import math
import random
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

import tenacity

from harness.errors import RunError
from harness.provider import Unanswered

log = logging.getLogger(__name__)

ATTEMPTS = 7
ATTEMPTS_AT_FIRST = 4
"""While nothing has been answered, a failure is more likely a wrong address than a bad moment."""
ATTEMPTS_IF_BROKEN = 4
ATTEMPTS_IF_SLOW = 2
TIMEOUT = 120.0
"""The seconds that one request may take, unless --timeout says otherwise."""
FIRST_DELAY = 0.5
LONGEST_DELAY = 120.0
SILENCE = 30.0
"""Seconds without any answer, after which the user is told that this is not a hang."""
_TICK = 0.05
_SECONDS_BETWEEN_NOTICES = 5.0


class Transient(Exception):
    """A failure that may pass. `delay` is the wait that the server asked for."""

    def __init__(self, message: str, rate_limited: bool = False, delay: float | None = None):
        super().__init__(message)
        self.rate_limited, self.delay = rate_limited, delay


class TimedOut(Transient):
    """No whole answer came in time. A slow server may only be queueing."""


def in_thread[R](work: Callable[[], R]) -> Future[R]:
    """Start `work` in a thread that, unlike a pool's, does not hold up the program's exit."""
    future = Future[R]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def retry_broken[R](send: Callable[[], R], is_broken: Callable[[R], bool]) -> R:
    """The first answer that is not broken, or else the last of a few tries."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_result(is_broken),
        wait=tenacity.wait_exponential(FIRST_DELAY),
        stop=tenacity.stop_after_attempt(ATTEMPTS_IF_BROKEN),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )(send)


class _Attempt(NamedTuple):
    start: float
    item: int
    failures: int = 0
    answered: int = 0
    """How many answers had come, to any request, when this one last failed."""
    lost: bool = False


class Dispatcher[T, R]:
    """Yields each item's index and answer. Only `send` runs in threads, so no lock is needed."""

    def __init__(
        self,
        send: Callable[[T], R],
        items: Sequence[T],
        limit: int,
        proven: bool = False,
        lose: Callable[[Unanswered], R] | None = None,
    ) -> None:
        """`proven` says that the server has already answered a request of this kind.

        `lose` gives the result of an item that keeps failing, or raises to stop the work.
        """
        self.lose = lose
        self.send, self.items, self.limit = send, items, limit
        self.fresh = deque(range(len(items)))
        self.retries: list[_Attempt] = []
        self.outcomes: SimpleQueue[tuple[_Attempt, R | Exception]] = SimpleQueue()
        self.flying, self.answered, self.retried = 0, int(proven), 0
        self.window = float(limit)
        self.paused_until = self.slowed_at = self.noticed_at = -math.inf
        self.stop: BaseException | None = None

    def __iter__(self) -> Iterator[tuple[int, R]]:
        """When the work has to stop, answers that are on their way are yielded first."""
        with _on_interrupt(self._interrupt):
            told, heard_at = False, time.monotonic()
            while self.flying or (not self.stop and (self.fresh or self.retries)):
                if not self.stop:
                    self._launch()
                elif not told:
                    told = True
                    log.warning("Stopping. Waiting for %d answers; Ctrl-C drops them.", self.flying)
                try:
                    attempt, outcome = self.outcomes.get(timeout=_TICK)
                except Empty:
                    if self.flying and time.monotonic() - heard_at > SILENCE:
                        heard_at = time.monotonic()
                        log.warning("Still waiting for %d answers from the server.", self.flying)
                    continue
                self.flying, heard_at = self.flying - 1, time.monotonic()
                if isinstance(outcome, Exception):
                    self._fail(attempt, outcome)
                else:
                    self.answered += 1
                    self.window = min(self.limit, self.window + 1 / self.window)
                    yield attempt.item, outcome
        if self.stop:
            raise self.stop
        if self.retried:
            log.info("Retried %d times in all.", self.retried)

    def _interrupt(self) -> None:
        if self.stop:
            raise KeyboardInterrupt
        self.stop = KeyboardInterrupt()

    def _launch(self) -> None:
        now = time.monotonic()
        # The first request goes alone: a wrong key or parameter then fails once, not everywhere.
        room = int(self.window) if self.answered else 1
        while self.flying < room and now >= self.paused_until:
            if self.retries and self.retries[0].start <= now:
                attempt = heapq.heappop(self.retries)._replace(start=now)
            elif self.fresh and self.flying + len(self.retries) < room:
                attempt = _Attempt(now, self.fresh.popleft())
            else:
                return
            self._start(attempt, partial(self.send, self.items[attempt.item]))

    def _start(self, attempt: _Attempt, work: Callable[[], R]) -> None:
        def run() -> None:
            try:
                self.outcomes.put((attempt, work()))
            except Exception as error:
                self.outcomes.put((attempt, error))

        self.flying += 1
        in_thread(run)

    def _give_up(self, attempt: _Attempt, cause: Exception, error: Exception) -> None:
        if isinstance(error, Unanswered) and not attempt.lost:
            error.index, error.reason = attempt.item, str(cause)
            if self.lose and not self.stop:
                self._start(attempt._replace(lost=True), partial(self.lose, error))
                return
        self.stop = self.stop or error

    def _fail(self, attempt: _Attempt, error: Exception) -> None:
        if self.stop or not isinstance(error, Transient):
            self._give_up(attempt, error, error)
            return
        # Being turned away while others are served is only waiting in line.
        queued = error.rate_limited and self.answered > attempt.answered
        failures = 1 if queued else attempt.failures + 1
        most = ATTEMPTS if self.answered or error.rate_limited else ATTEMPTS_AT_FIRST
        if isinstance(error, TimedOut):
            most = ATTEMPTS_IF_SLOW
            if attempt.start < self.slowed_at or (self.flying and self.window >= 2):
                failures = min(failures, 1)  # it may have waited behind the others
            if attempt.start > self.slowed_at:
                self.window, self.slowed_at = max(1.0, self.window / 2), time.monotonic()
        delay = error.delay
        if delay is None:
            delay = FIRST_DELAY * 2 ** (failures - 1) * random.uniform(1, 1.25)
        if failures >= most or delay > LONGEST_DELAY:
            why = f"Gave up after {failures} tries" if failures >= most else f"Wait {delay:.0f} s"
            kind = Unanswered if failures >= most and not error.rate_limited else RunError
            self._give_up(attempt, error, kind(f"{error} {why}. The same command resumes the run."))
            return
        now = time.monotonic()
        heapq.heappush(self.retries, _Attempt(now + delay, attempt.item, failures, self.answered))
        self.retried += 1
        if error.rate_limited:
            self.paused_until = max(self.paused_until, now + delay)
            if self.answered and attempt.start > self.slowed_at:  # once for a burst of refusals
                self.window, self.slowed_at = max(1.0, self.window / 2), now
        if now - self.noticed_at > _SECONDS_BETWEEN_NOTICES:
            self.noticed_at = now
            log.warning("%s Retrying in %.1f s (try %d of %d).", error, delay, failures + 1, most)


@contextmanager
def _on_interrupt(action: Callable[[], None]) -> Iterator[None]:
    """Make the first Ctrl-C a call to `action`, so that it cannot strike an answer being stored."""
    usual = signal.default_int_handler

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        action()

    if signal.getsignal(signal.SIGINT) is usual:
        with suppress(ValueError):  # only the main thread has signals
            signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is handle:
            signal.signal(signal.SIGINT, usual)
