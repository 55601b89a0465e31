"""Reads a run folder. It needs no lock: a writer only appends lines or swaps in whole files."""

import zipfile
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel, RootModel

from harness.data.files import read_text
from harness.dialogue import Dialogue, Live, RoundKey
from harness.errors import InputError
from harness.metric import Case
from harness.metric.sample import Sample
from harness.metric.tally import Ints, Tally
from harness.metric.transcript import with_transcripts
from harness.metric.violation import Violation
from harness.provider import Usage
from harness.stats.layout import Layout
from harness.store.journal import parse, read_lines, read_versioned
from harness.store.manifest import FORMAT, MANIFEST, Manifest
from harness.store.results import Results
from harness.store.summaries import cluster_dialogues, restate
from harness.store.turns import TurnRow, turn_columns
from harness.util.display import Displayed

SAMPLES = "samples.jsonl"
RESULTS = "results.json"
STATISTICS = "statistics.npz"
DIALOGUES = "dialogues.jsonl"
VIOLATIONS = "violations.jsonl"
TURNS = "turns.csv"


@dataclass(frozen=True)
class Run(Displayed):
    """A run folder. Each file is read when it is first needed; a damaged one is an InputError."""

    path: Path
    reused: Mapping[str, Usage] = field(default_factory=dict, compare=False, repr=False)
    """The part of `results.usage` that was already stored when this run was started."""

    @cached_property
    def manifest(self) -> Manifest:
        file = self.path / MANIFEST
        if not file.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no {MANIFEST}.")
        return read_versioned(Manifest, file, FORMAT)

    @property
    def finished(self) -> bool:
        return (self.path / RESULTS).is_file()

    @cached_property
    def results(self) -> Results:
        if not self.finished:
            raise InputError(f"The run in {self.path} is unfinished. Repeat its command to resume.")
        stored = parse(Results, read_text(self.path / RESULTS), self.path / RESULTS)
        if self.manifest.format == FORMAT:
            return stored
        self._require_statistics(stored)
        return restate(stored, self.manifest.data, self.layout, self.tallies)

    @cached_property
    def samples(self) -> dict[RoundKey, Sample]:
        """The samples by round. A finished run has one for each, in the data's order."""
        return {sample.key: sample for sample in self._lines(SAMPLES, Sample)}

    @cached_property
    def dialogues(self) -> list[Dialogue]:
        """The dialogues as the model was given them, without their candidates."""
        return [line.root for line in self._lines(DIALOGUES, DialogueLine)]

    @cached_property
    def cases(self) -> list[Case]:
        """Each round of a finished run with its sample, and the history that the model saw."""
        dialogues = self.dialogues
        if (simulator := self.manifest.run.simulator) and dialogues[0].turns:
            # Format 1 stored simulated dialogues as blank turns.
            dialogues = [
                replace(d, turns=(), live=Live(simulator.rounds, d.turns[0].speaker == "agent"))
                for d in dialogues
            ]
        rounds = (round_ for dialogue in dialogues for round_ in dialogue.evaluated_rounds())
        samples = self.samples  # a hidden test has only one round of each dialogue
        return with_transcripts([Case(r, samples[r.key]) for r in rounds if r.key in samples])

    @cached_property
    def violations(self) -> list[Violation]:
        """Every violation that the run's metrics found, in the order of its turns."""
        return list(self._lines(VIOLATIONS, Violation)) if (self.path / VIOLATIONS).exists() else []

    def turns(self) -> list[TurnRow]:
        """The rows of `turns.csv`, one for each reply, as `pandas.DataFrame` takes them."""
        columns = turn_columns(self.cases, self.results, self.tallies)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        file = self.path / STATISTICS
        try:
            with np.load(file, allow_pickle=False) as archive:
                return dict(archive)
        except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
            raise InputError(f"{file} is damaged: {error}.") from None

    @cached_property
    def layout(self) -> Layout:
        dialogues, rounds = self.arrays["layout"]
        if (clusters := self.arrays.get("clusters")) is None:  # format 1
            simulated = self.samples.values() if self.manifest.run.simulator else ()
            clusters = cluster_dialogues(self.manifest.data, simulated)
        return Layout(dialogues, rounds, clusters[dialogues])

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        """Each turn's statistics as the run computed them, under `METRIC` or `METRIC.PART`."""
        arrays = self.arrays
        names = (key.removesuffix("/rows") for key in arrays if key.endswith("/rows"))
        return {
            name: Tally(
                arrays[f"{name}/turns"], arrays[f"{name}/rows"], arrays.get(f"{name}/items")
            )
            for name in names
        }

    def tally(self, metric: str) -> Tally:
        if metric not in self.tallies:
            raise InputError(f"The run in {self.path} did not measure {metric}.")
        return self.tallies[metric]

    def unscored(self, metric: str) -> Ints:
        """The positions of the samples that should have counted for a metric, and got no score."""
        if (stored := self.arrays.get(f"{metric}/unscored")) is not None:
            return stored
        # Format 1 kept only their number.
        turns = self.results.turns if self.results.metrics[metric].unscored else 0
        return np.setdiff1d(np.arange(turns), self.tally(metric).turns)

    def samples_at(self, positions: Container[int]) -> list[Sample]:
        """Some of a finished run's samples, without the cost of parsing the others."""
        return list(self._lines(SAMPLES, Sample, positions))

    def verify(self) -> None:
        """Raise unless the run is finished, and its files are whole and agree with each other."""
        dialogues, results = len(self.manifest.data.dialogues), self.results
        self._require(RESULTS, results.dialogues == dialogues)
        self._require_statistics(results)
        self._require(SAMPLES, len({s.key for s in self._lines(SAMPLES, Sample)}) == results.turns)
        self._require(DIALOGUES, sum(1 for _ in self._lines(DIALOGUES, DialogueLine)) == dialogues)

    def _require_statistics(self, results: Results) -> None:
        layout = self.arrays.get("layout")
        self._require(
            STATISTICS,
            layout is not None
            and layout.shape == (2, results.turns)
            and layout[0].max() + 1 == len(self.manifest.data.dialogues)
            and all(len(self.tally(n).turns) == m.turns for n, m in results.metrics.items()),
        )

    def _require(self, file: str, agrees: bool) -> None:
        if not agrees:
            raise InputError(f"{self.path} is damaged: {file} does not match its other files.")

    def _lines[M: BaseModel](
        self, name: str, model: type[M], only: Container[int] | None = None
    ) -> Iterator[M]:
        file = self.path / name
        if not file.is_file():
            raise InputError(f"{self.path} is damaged: it has no {name}.")
        return read_lines(model, file, only)


class DialogueLine(RootModel[Dialogue]):
    """One line of `dialogues.jsonl`."""


def find_runs(root: Path) -> list[Run]:
    """The run folders at or under `root`, including those that have lost a file."""
    # `**` does not follow links, and a folder of links is how people gather runs.
    patterns = [f"{depth}/{name}" for depth in ("**", "*") for name in (SAMPLES, STATISTICS)]
    folders = {file.parent for pattern in patterns for file in root.glob(pattern)}
    return [Run(folder) for folder in sorted(folders)]


def turns_and_failure(run: Run) -> tuple[dict[int, int], str | None]:
    """What a report needs besides the results: each round's turns, and the first failure."""
    failures = (s.failure for s in run.samples.values()) if run.results.unanswered else ()
    return Counter(run.layout.rounds.tolist()), next(filter(None, failures), None)
