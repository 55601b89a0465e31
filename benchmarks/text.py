"""The commands that need no model: start-up, and scoring saved replies."""

import argparse
import random
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.timing import best_of, header, row, timed
from harness.metric import Case
from harness.metric.sample import Sample
from harness.options import ScoreOptions
from harness.plugins import registry
from harness.plugins.job import load_job
from harness.provider import Job
from harness.stats.layout import Layout
from harness.stats.summary import summarise

METRICS = ("f1", "word_f1", "bleu1", "bleu2", "sacrebleu", "dist1", "dist2")


def harness(*arguments: object) -> None:
    command = [sys.executable, "-m", "harness", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def statistics_beside_metrics(job: Job, replies: Sequence[str]) -> None:
    cases = [
        Case(round_, Sample(dialogue_id=round_.key[0], round=round_.number, response=reply))
        for round_, reply in zip(job.dataset.rounds, replies, strict=True)
    ]
    layout = Layout.of(case.round.key for case in cases)
    measuring = summarising = 0.0
    for metric in map(registry.METRICS.get, METRICS):
        measure = metric.prepare(job, ScoreOptions())
        measure.compute(cases[:1])  # leaves imports out of the time
        seconds, found = timed(partial(measure.compute, cases))
        measuring += seconds
        summarising += timed(partial(summarise, found.tally, layout, metric))[0]
    row([f"Seven text metrics on {len(cases):,} replies", f"{measuring:.2f} s"])
    row(["Their intervals, curves and drifts", f"{summarising:.2f} s"])


def main(arguments: Sequence[str] | None = None) -> None:
    argparse.ArgumentParser(description=__doc__).parse_args(arguments)
    header("Work", "Time")
    for command in ("--help", "list"):
        row([f"`harness {command}`", f"{best_of(5, partial(harness, command)):.2f} s"])
    job = load_job("personachat", ScoreOptions())
    replies = [random.Random(n).choice(r.candidates) for n, r in enumerate(job.dataset.rounds)]
    statistics_beside_metrics(job, replies)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "replies.txt")
        file.write_text("\n".join(replies))
        for metrics in (METRICS[:1], METRICS):
            options = ["--metrics", ",".join(metrics), "--out", Path(folder, metrics[-1])]
            score = partial(harness, "score", "--task", "personachat", "--predictions", file)
            seconds, _ = timed(partial(score, *options))
            row([f"`harness score`, {len(metrics)} of those metrics", f"{seconds:.2f} s"])


if __name__ == "__main__":
    main()
