"""Keeps one score to one judge, although a server may swap the model behind a name."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from harness.metric.verdict import Verdict

K = TypeVar("K")
log = logging.getLogger(__name__)


def keep_to_one_judge(
    stored: Mapping[K, Verdict],
    ask: Callable[[], Iterator[tuple[K, Verdict]]],
    store: Callable[[K, Verdict], object],
) -> None:
    """Get the open verdicts, until all that have a value carry one served name.

    `ask` gets and stores those that are open. What another model gave is withdrawn through `store`
    and asked for again once, and is then left unscored.
    """
    names = {key: _served_name(verdict) for key, verdict in stored.items()}
    verdicts = dict(stored)
    for again in (True, False):
        latest = None
        for key, verdict in ask():
            verdicts[key], names[key] = verdict, _served_name(verdict)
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
            problem = f"The server answered as {names.pop(key)}, and for the rest as {kept}."
            usage = (old := verdicts[key].usage) and old.model_copy(update={"served": []})
            withdrawn = Verdict(evidence=verdicts[key].evidence, problem=problem, usage=usage)
            store(key, replace(withdrawn, state="open" if again else "gave_up"))


def _served_name(verdict: Verdict) -> str | None:
    """What the server called the model that gave this verdict, if it said."""
    return verdict.usage.served[-1] if verdict.usage and verdict.usage.served else None
