"""Writes a run folder so that it survives a kill, a full disk or a second process.

While work runs, `samples.jsonl` is a journal: each finished piece appends its sample's whole
line, and the last line for a round wins. Finishing rewrites it with one line for each round.
"""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from harness.errors import RunError
from harness.metric.sample import Sample
from harness.metric.tally import Ints, Tally
from harness.stats.layout import Layout
from harness.store.journal import restore
from harness.store.manifest import MANIFEST, Manifest
from harness.store.ownership import refuse_other
from harness.store.reader import DIALOGUES, RESULTS, SAMPLES, STATISTICS, DialogueLine, Run
from harness.store.results import Results
from harness.task import Dataset
from harness.util.atomic import PARTIAL, write_atomically
from harness.util.lock import hold


class RunWriter:
    def __init__(self, path: Path, samples: Sequence[Sample]) -> None:
        self.path = path
        self.samples = samples
        """One for each of the data set's rounds, holding whatever earlier attempts finished."""

    def record(self, sample: Sample, **fields: object) -> None:
        """Fill in some of a sample's fields, and hand the line to the operating system."""
        for name, value in fields.items():
            setattr(sample, name, value)
        with (self.path / SAMPLES).open("ab") as journal:
            journal.write(sample.line())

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
        write_atomically(self.path / RESULTS, [results.model_dump_json(indent=2).encode(), b"\n"])


@contextmanager
def open_run(path: Path, manifest: Manifest, dataset: Dataset) -> Iterator[RunWriter]:
    """Start the run in `path`, or take up the same run where it stopped."""
    _refuse_other_content(path, manifest)
    with hold(path):
        _refuse_other_content(path, manifest)  # another process may have come and gone
        try:
            yield RunWriter(path, _restore(path, manifest, dataset))
            # A later command may have named more scorers, and repeating the run needs them all.
            stored = Run(path).manifest
            changes = {"format": manifest.format, "options": stored.options | manifest.options}
            if (updated := stored.model_copy(update=changes)) != stored:
                _write_manifest(path, updated)
        except OSError as error:
            raise RunError(
                f"{error}. Finished work is kept in {path}; the same command resumes it."
            ) from error


def _refuse_other_content(path: Path, manifest: Manifest) -> None:
    stored = Run(path).manifest.run if (path / MANIFEST).exists() else None
    refuse_other(path, stored, manifest.run, "run", "exists and is not a run folder")


def _write_manifest(path: Path, manifest: Manifest) -> None:
    write_atomically(path / MANIFEST, [manifest.model_dump_json(indent=2).encode(), b"\n"])


def _restore(path: Path, manifest: Manifest, dataset: Dataset) -> list[Sample]:
    for leftover in path.glob(f"*{PARTIAL}"):  # of a process that was killed
        leftover.unlink()
    if not (path / MANIFEST).exists():
        _write_manifest(path, manifest)
    if not (path / DIALOGUES).exists():
        lines = (DialogueLine(d.shown()) for d in dataset.dialogues)
        write_atomically(path / DIALOGUES, (f"{x.model_dump_json()}\n".encode() for x in lines))
    stored = {sample.key: sample for sample in restore(Sample, path / SAMPLES)}
    return [
        stored.get(r.key)
        or Sample(dialogue_id=r.dialogue.id, round=r.number, reference=r.reference)
        for r in dataset.rounds
    ]
