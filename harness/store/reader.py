"""Reads a run folder. It needs no lock: a writer only appends lines or swaps in whole files."""

import zipfile
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import RootModel

from harness.data.files import read_text
from harness.dialogue import Dialogue, RoundKey
from harness.errors import InputError
from harness.stats.summary import Layout
from harness.stats.tally import Tally
from harness.store.journal import M, parse, read_lines, read_versioned
from harness.store.manifest import FORMAT, MANIFEST, Manifest
from harness.store.results import Results
from harness.store.sample import Sample

SAMPLES = "samples.jsonl"
RESULTS = "results.json"
STATISTICS = "statistics.npz"
DIALOGUES = "dialogues.jsonl"


@dataclass(frozen=True)
class Run:
    """A run folder. Each file is read when it is first needed; a damaged one is an InputError."""

    path: Path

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
        return parse(Results, read_text(self.path / RESULTS), self.path / RESULTS)

    @cached_property
    def samples(self) -> dict[RoundKey, Sample]:
        """In a finished run, one for each round, in the data's order."""
        return {sample.key: sample for sample in self._lines(SAMPLES, Sample)}

    @cached_property
    def dialogues(self) -> list[Dialogue]:
        """The dialogues as the model was given them, without their candidates."""
        return [line.root for line in self._lines(DIALOGUES, DialogueLine)]

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        file = self.path / STATISTICS
        try:
            with np.load(file, allow_pickle=False) as archive:
                return dict(archive)
        except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
            raise InputError(f"{file} is damaged: {error}.") from None

    @property
    def layout(self) -> Layout:
        return Layout(*self.arrays["layout"])

    def tally(self, metric: str) -> Tally:
        """A metric's statistics for each turn, as the run computed them."""
        arrays = self.arrays
        if f"{metric}/rows" not in arrays:
            raise InputError(f"The run in {self.path} did not measure {metric}.")
        return Tally(
            arrays[f"{metric}/turns"], arrays[f"{metric}/rows"], arrays.get(f"{metric}/items")
        )

    def samples_at(self, positions: Container[int]) -> list[Sample]:
        """Some of a finished run's samples, without the cost of parsing the others."""
        return list(self._lines(SAMPLES, Sample, positions))

    def verify(self) -> None:
        """Raise unless the run is finished, and its files are whole and agree with each other."""
        dialogues, results = len(self.manifest.data.dialogues), self.results
        layout = self.arrays.get("layout")
        whole = {
            RESULTS: results.dialogues == dialogues,
            STATISTICS: layout is not None
            and layout.shape == (2, results.turns)
            and all(len(self.tally(n).turns) == m.turns for n, m in results.metrics.items()),
            SAMPLES: len({s.key for s in self._lines(SAMPLES, Sample)}) == results.turns,
            DIALOGUES: sum(1 for _ in self._lines(DIALOGUES, DialogueLine)) == dialogues,
        }
        for name, agrees in whole.items():
            if not agrees:
                raise InputError(f"{self.path} is damaged: {name} does not match its other files.")

    def _lines(self, name: str, model: type[M], only: Container[int] | None = None) -> Iterator[M]:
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
