"""Writes a run folder so that it survives a kill, a full disk or a second process.

While work runs, `samples.jsonl` is a journal: each finished piece appends its sample's whole
line, and the last line for a round wins. Finishing rewrites it with one line for each round.
"""

import hashlib
import io
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from harness.hashing import sha256
from harness.metric import Case
from harness.metric.sample import Sample
from harness.metric.tally import Ints, Tally
from harness.metric.violation import Violation
from harness.stats.layout import Layout
from harness.store.claim import FolderKind, claim
from harness.store.journal import Journal, write_json
from harness.store.manifest import MANIFEST, Manifest
from harness.store.reader import (
    DIALOGUES,
    RESULTS,
    SAMPLES,
    STATISTICS,
    TURNS,
    VIOLATIONS,
    DialogueLine,
    Run,
)
from harness.store.results import Results
from harness.store.turns import to_csv, turn_columns
from harness.task import Dataset
from harness.util.atomic import PARTIAL, write_atomically

log = logging.getLogger(__name__)

_TURNS_WRITTEN = ".turns"
"""The hash of each version of `turns.csv` that was written here."""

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
        cases: Sequence[Case],
        violations: Sequence[Violation],
    ) -> None:
        """Store the results, with the statistics of all their metrics."""
        arrays = {"layout": np.stack(layout[:2]), "clusters": layout.dialogue_clusters}
        arrays |= {f"{metric}/unscored": turns for metric, turns in unscored.items()}
        for name, tally in tallies.items():
            arrays |= {f"{name}/{k}": v for k, v in vars(tally).items() if v is not None}
        self._write_turns(to_csv(turn_columns(cases, results, tallies)))
        lines = (f"{violation.model_dump_json()}\n".encode() for violation in violations)
        write_atomically(self.path / VIOLATIONS, lines)
        statistics = io.BytesIO()
        np.savez(statistics, allow_pickle=False, **arrays)
        write_atomically(self.path / SAMPLES, (sample.line() for sample in self.samples))
        write_atomically(self.path / STATISTICS, [statistics.getvalue()])
        write_json(self.path / RESULTS, results)

    def _write_turns(self, content: bytes) -> None:
        """People label replies in this file, so one that was edited is set aside, not replaced."""
        file, written = self.path / TURNS, self.path / _TURNS_WRITTEN
        ours = written.read_text().split() if written.exists() else []
        if file.exists() and (digest := sha256(file)) not in ours:
            kept = file.rename(file.with_stem(f"{file.stem}-edited-{digest[:8]}"))
            log.warning("%s had been edited, so it was kept as %s.", file, kept.name)
        with written.open("a") as digests:
            print(hashlib.sha256(content).hexdigest(), file=digests)
        write_atomically(file, [content])


@contextmanager
def open_run(path: Path, manifest: Manifest, dataset: Dataset) -> Iterator[RunWriter]:
    """Start the run in `path`, or take up the same run where it stopped."""
    with claim(path, manifest.run, _RUN):
        for leftover in path.glob(f"*{PARTIAL}"):  # of a process that was killed
            leftover.unlink()
        if not (path / MANIFEST).exists():
            write_json(path / MANIFEST, manifest)
        if not (resumed := (path / DIALOGUES).exists()):
            _write_dialogues(path, dataset)
        yield RunWriter(path, dataset)
        if resumed:  # a character's facts and rules may have changed, as they are not in the key
            _write_dialogues(path, dataset)
        # A later command may have named more scorers, and repeating the run needs them all.
        stored = Run(path).manifest
        changes = {"format": manifest.format, "options": stored.options | manifest.options}
        if (updated := stored.model_copy(update=changes)) != stored:
            write_json(path / MANIFEST, updated)


def _write_dialogues(path: Path, dataset: Dataset) -> None:
    lines = (DialogueLine(dialogue.shown()) for dialogue in dataset.dialogues)
    write_atomically(path / DIALOGUES, (f"{line.model_dump_json()}\n".encode() for line in lines))
