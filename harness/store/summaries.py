"""The figures in a run's results, which all follow from its statistics and its clusters."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from harness.metric import BROKEN, Metric
from harness.metric.sample import Sample
from harness.metric.tally import Ints, Tally
from harness.plugins import registry
from harness.stats.estimate import Summary
from harness.stats.layout import Layout, find_clusters
from harness.stats.summary import broken, summarise
from harness.store.manifest import DataInfo
from harness.store.results import Results


def cluster_dialogues(
    data: DataInfo, samples: Iterable[Sample], groups: Sequence[str | None] = ()
) -> Ints:
    """Each dialogue's cluster. Equal dialogues share one, and so do those of one group.

    Simulated dialogues are equal only if their users said the same, which `samples` tell.
    """
    said = defaultdict(list)
    for sample in samples:
        if sample.user is not None:
            said[sample.dialogue_id].append(sample.user)
    contents = [
        (content, data.instructions[dialogue], *said.get(dialogue, ()))
        for dialogue, content in data.dialogues.items()
    ]
    return find_clusters(contents, groups)


def restate(
    results: Results, data: DataInfo, layout: Layout, tallies: Mapping[str, Tally]
) -> Results:
    """The results with every value, interval and drift computed from the statistics.

    This is how a new result gets its figures, and how an earlier one is brought up to date.
    """
    known, clusters = registry.METRICS.all(), int(layout.clusters.max()) + 1
    # Curves take the longest, and stored ones hold as long as each dialogue is its own cluster.
    curves_hold = clusters == (results.clusters or results.dialogues) == results.dialogues

    def figures(stored: Summary, name: str, metric: Metric) -> Summary:
        if name not in tallies:  # a part in format 1, whose drift had another definition
            return stored.model_copy(update={"drift": None})
        curve = stored.by_round if curves_hold and stored.by_round else None
        return summarise(tallies[name], layout, metric, curve)

    metrics = dict(results.metrics)
    for name in metrics.keys() & known.keys():
        metric, stored = known[name], metrics[name]
        parts = {p: figures(s, f"{name}.{p}", metric.part(p)) for p, s in stored.parts.items()}
        if metric.fatal is not None:
            dialogues = broken(tallies[name], layout, metric)
            parts[BROKEN] = summarise(dialogues, layout, metric.part(BROKEN), by_round=[])
        whole = vars(figures(stored, name, metric))
        metrics[name] = stored.model_copy(update=whole | {"parts": parts})
    counts = {"clusters": clusters, "instructions": len(set(data.instructions.values()))}
    return results.model_copy(update={"metrics": metrics, **counts})
