"""Calls a user's function under a time limit, and keeps what it prints off standard output."""

import asyncio
import inspect
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from harness.remote.dispatch import in_thread
from harness.remote.secrets import Secrets, environment_secrets

_ALARM_REPEATS = 0.1
"""Seconds until the alarm rings again, for a function that catches everything."""
_LOOP_ANSWERS_IN = 1.0


class Overdue(BaseException):
    """The time is up. It is no `Exception`, so that a function's own handlers let it through."""


def call(function: Callable[[], object], seconds: float) -> object:
    """What the function returns, awaited if need be. It raises `Overdue` after `seconds`."""
    deadline = time.monotonic() + seconds
    if hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
        # It stays on this thread, to which a database connection may be bound, and a hang ends.
        result = _under_alarm(function, seconds)
    else:
        result = _result(in_thread(function), deadline)
    if inspect.isawaitable(result):
        return _awaited(result, deadline)
    if time.monotonic() > deadline:
        raise Overdue  # it caught the alarm, and gave a stand-in
    return result


def describe_error(error: BaseException) -> str:
    """An exception in one sentence, with the line that raised it and without any key."""
    text = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    ours = (str(Path(__file__).parent), sys.prefix, sys.base_prefix, "<frozen")
    frames = [
        f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{Secrets(environment_secrets()).quote(text).removesuffix('.')}{place}."


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Divert standard output, that of C libraries and child processes included."""
    stream, saved = sys.stdout, os.dup(1)
    stream.flush()
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stream.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _under_alarm(function: Callable[[], object], seconds: float) -> object:
    def ring(*_: object) -> None:
        if running:
            raise Overdue

    running, handler = True, signal.signal(signal.SIGALRM, ring)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, _ALARM_REPEATS)
    try:
        return function()
    finally:
        running = False
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


def _result(future: Future[Any], deadline: float) -> object:
    if not wait([future], deadline - time.monotonic()).done:
        raise Overdue
    return future.result()


def _awaited(awaitable: Awaitable[object], deadline: float) -> object:
    async def run() -> object:
        try:
            return await awaitable
        except SystemExit as error:  # it would end the loop
            raise RuntimeError(f"it called exit({error.code!r})") from error

    loop = _event_loop()
    future = asyncio.run_coroutine_threadsafe(run(), loop)
    try:
        return _result(future, deadline)
    finally:
        if future.cancel():
            loop.call_soon_threadsafe((alive := threading.Event()).set)
            if not alive.wait(_LOOP_ANSWERS_IN):  # it blocks the loop, so others need a new one
                _event_loop.cache_clear()


class _DaemonExecutor(ThreadPoolExecutor):
    """Serves `asyncio.to_thread`. The usual pool waits at exit for a call that hangs."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return in_thread(lambda: fn(*args, **kwargs))


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One loop for all calls, since a client is bound to it. A notebook's own is busy with us."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_DaemonExecutor())
    in_thread(loop.run_forever)
    return loop
