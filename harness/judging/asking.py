"""Asks a model again until its answers are valid, and all come from one model."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from harness.metric.verdict import Verdict
from harness.provider import Usage

log = logging.getLogger(__name__)


def ask_until_valid[K](
    earlier: Mapping[K, Verdict],
    tries: int,
    ask: Callable[[list[K], int], Iterable[tuple[K, Verdict]]],
) -> Iterator[tuple[K, Verdict]]:
    """Yield a verdict for every try at the open ones of `earlier`, so each can be stored.

    `ask` takes the keys that are due and the number of the try, from 1. It gives an invalid answer
    a `problem`. The state is filled in here, and attempts and usage add up over the tries.
    """
    latest = dict(earlier)
    for attempt in range(1, tries + 1):
        due = [
            k for k, v in latest.items() if v.state == "open" and v.attempts % tries + 1 == attempt
        ]
        for key, verdict in ask(due, attempt):
            if verdict.problem:
                verdict = replace(verdict, state="open" if attempt < tries else "gave_up")
            if usage := verdict.usage:  # `served` stays the name of whoever gave this answer
                spent = Usage.total([latest[key].usage, usage])
                verdict = replace(verdict, usage=spent.model_copy(update={"served": usage.served}))
            latest[key] = replace(verdict, attempts=latest[key].attempts + 1)
            yield key, latest[key]


def keep_to_one_judge[K, T](
    keys: Iterable[K],
    ask: Callable[[], Iterable[tuple[K, T]]],
    load: Callable[[K], Verdict],
    store: Callable[[K, T | Verdict], object],
) -> None:
    """Store the verdicts that `ask` gets for the open keys, until all carry one served name.

    A server may swap the model behind a name. What another model gave is asked for again once, and
    is then left unscored.
    """
    names = {key: _served_name(load(key)) for key in keys}
    for again in (True, False):
        latest = None
        for key, verdict in ask():
            store(key, verdict)
            names[key] = _served_name(load(key))
            latest = names[key] or latest
        counts = Counter(filter(None, names.values()))
        if len(counts) < 2:
            return
        kept = latest if again and latest else counts.most_common(1)[0][0]
        others = [key for key, name in names.items() if name not in (None, kept)]
        if again:
            message = "The judge changed: its server gave the names %s. Asking %s for %d verdicts."
            log.warning(message, ", ".join(counts), kept, len(others))
        for key in others:
            problem = f"The server answered as {names[key]}, and for the rest as {kept}."
            old, names[key] = load(key), None
            usage = old.usage and old.usage.model_copy(update={"served": []})
            withdrawn = Verdict(evidence=old.evidence, problem=problem, usage=usage)
            store(key, replace(withdrawn, state="open" if again else "gave_up"))


def _served_name(verdict: Verdict) -> str | None:
    """What the server called the model that gave this verdict, if it said."""
    return verdict.usage.served[-1] if verdict.usage and verdict.usage.served else None
