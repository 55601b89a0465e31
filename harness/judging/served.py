"""Keeps one score to one judge, although a server may swap the model behind a name."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

K = TypeVar("K")
Verdict = dict[str, Any]
log = logging.getLogger(__name__)


def from_one_judge(
    stored: Mapping[K, Verdict], ask: Callable[[], Iterator[tuple[K, Verdict]]]
) -> Iterator[tuple[K, Verdict]]:
    """The verdicts to store, after which all that have a score carry one served name.

    `ask` gets those that are missing or marked `retry`, so the caller stores each before it takes
    the next. What another model gave is asked again once, and is then left unscored.
    """
    verdicts = dict(stored)
    for again in (True, False):
        latest = None
        for key, verdict in ask():
            verdicts[key], latest = verdict, served_name(verdict) or latest
            yield key, verdict
        names = Counter(filter(None, map(served_name, verdicts.values())))
        if len(names) < 2:
            return
        kept = latest if again and latest else names.most_common(1)[0][0]
        others = [key for key, found in verdicts.items() if served_name(found) not in (None, kept)]
        if again:
            message = "The judge changed: its server gave the names %s. Asking %s for %d verdicts."
            log.warning(message, ", ".join(names), kept, len(others))
        for key in others:
            verdicts[key] = _set_aside(verdicts[key], kept, again)
            yield key, verdicts[key]


def served_name(verdict: Mapping[str, Any]) -> str | None:
    """What the server called the model that gave this verdict, if it said."""
    names: list[str] = verdict.get("usage", {}).get("served", [])
    return names[-1] if names else None


def _set_aside(verdict: Verdict, kept: str, retry: bool) -> Verdict:
    return verdict | {
        "score": None,
        "problem": f"The server answered as {served_name(verdict)}, and for the rest as {kept}.",
        "retry": retry,
        "attempts": 0,
        "usage": verdict["usage"] | {"served": []},
    }
