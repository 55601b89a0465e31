"""Sets aside the dialogues that a run has gained since its baseline, so that the rest pair up."""

from collections import defaultdict, deque

import numpy as np

from harness.comparison.scope import Scope
from harness.stats.layout import find_clusters
from harness.store.reader import Run


def without_added(run: Run, baseline: Scope) -> Run:
    """The run's statistics for the baseline's dialogues alone, in the baseline's order.

    If the run lacks one of them, or they already lead it, the run is returned as it is.
    """
    ours, places = Scope.of(run.manifest), defaultdict[str, deque[int]](deque)
    for place, digest in enumerate(ours.dialogues):
        places[digest].append(place)
    shared = [places[digest].popleft() for digest in baseline.dialogues if places[digest]]
    aligned = shared == list(range(len(shared))) and ours.available == baseline.available
    return run if aligned or len(shared) < len(baseline.dialogues) else _only(run, shared)


def _only(run: Run, dialogues: list[int]) -> Run:
    """A view of some of a run's dialogues. Its values and intervals are still the whole run's."""
    layout, data = run.layout, run.manifest.data
    starts = np.searchsorted(layout.dialogues, range(run.results.dialogues + 1))
    turns = np.concatenate([np.arange(starts[d], starts[d + 1]) for d in dialogues])
    place = np.full(run.results.turns, -1)
    place[turns] = np.arange(len(turns))
    numbers = np.repeat(np.arange(len(dialogues)), np.diff(starts)[dialogues])
    arrays = {
        "layout": np.stack([numbers, layout.rounds[turns]]),
        "clusters": find_clusters(layout.dialogue_clusters[dialogues].tolist()),
    }
    for name, whole in run.tallies.items():
        tally = whole.select(place >= 0)
        order = np.argsort(place[tally.turns])
        arrays |= {f"{name}/turns": place[tally.turns][order], f"{name}/rows": tally.rows[order]}
        if tally.items is not None:
            rows, items = tally.items.T
            arrays[f"{name}/items"] = np.column_stack([np.argsort(order)[rows], items])
    for name in run.results.metrics:
        unscored = place[run.unscored(name)]
        arrays[f"{name}/unscored"] = np.sort(unscored[unscored >= 0])
    every = list(data.dialogues)
    ids = [every[dialogue] for dialogue in dialogues]
    data = data.model_copy(
        update={
            "dialogues": {name: data.dialogues[name] for name in ids},
            "instructions": {name: data.instructions[name] for name in ids},
        }
    )
    view = Run(run.path)
    vars(view).update(  # what it would otherwise read from the folder
        arrays=arrays,
        manifest=run.manifest.model_copy(update={"data": data}),
        results=run.results.model_copy(update={"dialogues": len(ids), "turns": len(turns)}),
    )
    return view
