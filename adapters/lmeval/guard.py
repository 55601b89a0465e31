"""Keeps what lm-eval prints and raises from spoiling our output, or from showing a key."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import transformers

from harness.errors import HarnessError, InputError

from .arguments import Arguments

log = logging.getLogger(__name__)


@contextmanager
def guarded(arguments: Arguments, failure: type[HarnessError], doing: str) -> Iterator[None]:
    """Relay lm-eval's warnings, and raise its errors as `failure`, all without secrets."""

    def relay(message: str) -> None:
        log.warning("lm-eval: %s", arguments.secrets().redact(message))

    try:
        with _intercepted("lm_eval", relay), redirect_stdout(sys.stderr):
            yield
    except HarnessError:
        raise
    except Exception as error:  # each of its models fails with errors of its own
        reason = arguments.secrets().redact(f"{type(error).__name__}: {error}")
        raise failure(f"{doing} {arguments.kind}: {reason}") from None


def with_checked_answers(lm: Any, arguments: Arguments) -> Any:
    """The model, whose texts now hold no key that its server echoes, if it has a server.

    lm-eval reads no finish reason, so it would pass on an answer that was broken off. That raises.
    """
    if (parse := getattr(lm, "parse_generations", None)) is None:
        return lm
    redact = arguments.secrets().redact_answer

    def checked(outputs: Any, **keywords: Any) -> list[str | None]:
        for output in outputs if isinstance(outputs, list) else [outputs]:
            for choice in output.get("choices") or ():
                ending = choice.get("finish_reason")
                if fault := choice.get("error") or (ending in ("error", "abort") and ending):
                    raise ValueError(f"The server broke off its answer: {fault}")
                if ending == "content_filter" and "message" in choice:
                    choice["message"]["content"] = None
        return [text and redact(text) for text in parse(outputs, **keywords)]

    lm.parse_generations = checked
    return lm


@contextmanager
def whole_weights() -> Iterator[None]:
    """Refuse a checkpoint that lacks weights, which transformers makes up and only logs."""
    transformers.logging.disable_progress_bar()
    messages: list[str] = []
    with _intercepted("transformers.modeling_utils", messages.append):
        yield
    for message in messages:
        if missing := [line for line in message.splitlines() if "MISSING" in line]:
            name = missing[0].partition("|")[0].strip()
            raise InputError(f"The model lacks weights, such as {name}. They would be random.")
        log.warning("%s", message)


class _Listener(logging.Handler):
    def __init__(self, hear: Callable[[str], None]) -> None:
        super().__init__()
        self.hear = hear

    def emit(self, record: logging.LogRecord) -> None:
        self.hear(record.getMessage())


@contextmanager
def _intercepted(name: str, hear: Callable[[str], None]) -> Iterator[None]:
    """Send a logger's warnings to `hear` alone."""
    logger = logging.getLogger(name)
    handlers, propagate, level = logger.handlers, logger.propagate, logger.level
    logger.handlers, logger.propagate = [_Listener(hear)], False
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)
