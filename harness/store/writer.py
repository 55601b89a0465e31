"""Writes a run folder so that it survives a kill, a full disk or a second process.

While work runs, `samples.jsonl` is a journal: each finished piece appends its sample's whole
line, and the last line for a round wins. Finishing rewrites it with one line for each round.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from harness.metric.sample import Sample
from harness.metric.tally import Ints, Tally
from harness.stats.layout import Layout
from harness.store.claim import FolderKind, claim
from harness.store.journal import Journal, write_json
from harness.store.manifest import MANIFEST, Manifest
from harness.store.reader import DIALOGUES, RESULTS, SAMPLES, STATISTICS, DialogueLine, Run
from harness.store.results import Results
from harness.task import Dataset
from harness.util.atomic import PARTIAL, write_atomically

_RUN = FolderKind(
    "run",
    lambda path: Run(path).manifest.run if (path / MANIFEST).exists() else None,
    "exists and is not a run folder",
)


class RunWriter:
    """Stores a run's samples as they fill in, and then its results."""

    def __init__(self, path: Path, dataset: Dataset) -> None:
        self.path, self._journal = path, Journal(path / SAMPLES, Sample, lambda sample: sample.key)
        self.samples = [
            self._journal.latest.get(r.key)
            or Sample(dialogue_id=r.dialogue.id, round=r.number, reference=r.reference)
            for r in dataset.rounds
        ]
        """One for each of the data set's rounds, holding whatever earlier attempts finished."""

    def record(self, sample: Sample, **fields: object) -> None:
        """Fill in some of a sample's fields, and hand the line to the operating system."""
        for name, value in fields.items():
            setattr(sample, name, value)
        self._journal.append(sample)

    def finish(
        self,
        results: Results,
        layout: Layout,
        tallies: Mapping[str, Tally],
        unscored: Mapping[str, Ints],
    ) -> None:
        """Store the results, with the statistics of all their metrics."""
        arrays = {"layout": np.stack(layout[:2]), "clusters": layout.dialogue_clusters}
        arrays |= {f"{metric}/unscored": turns for metric, turns in unscored.items()}
        for name, tally in tallies.items():
            arrays |= {f"{name}/{k}": v for k, v in vars(tally).items() if v is not None}
        statistics = io.BytesIO()
        np.savez(statistics, allow_pickle=False, **arrays)
        write_atomically(self.path / SAMPLES, (sample.line() for sample in self.samples))
        write_atomically(self.path / STATISTICS, [statistics.getvalue()])
        write_json(self.path / RESULTS, results)


@contextmanager
def open_run(path: Path, manifest: Manifest, dataset: Dataset) -> Iterator[RunWriter]:
    """Start the run in `path`, or take up the same run where it stopped."""
    with claim(path, manifest.run, _RUN):
        for leftover in path.glob(f"*{PARTIAL}"):  # of a process that was killed
            leftover.unlink()
        if not (path / MANIFEST).exists():
            write_json(path / MANIFEST, manifest)
        if not (path / DIALOGUES).exists():
            lines = (DialogueLine(d.shown()) for d in dataset.dialogues)
            write_atomically(path / DIALOGUES, (f"{x.model_dump_json()}\n".encode() for x in lines))
        yield RunWriter(path, dataset)
        # A later command may have named more scorers, and repeating the run needs them all.
        stored = Run(path).manifest
        changes = {"format": manifest.format, "options": stored.options | manifest.options}
        if (updated := stored.model_copy(update=changes)) != stored:
            write_json(path / MANIFEST, updated)
