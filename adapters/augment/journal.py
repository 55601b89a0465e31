"""Keeps each answer and label as it arrives, so that nothing is asked or computed twice."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import RootModel

from harness.classifier import Classifier, Passage, likeliest
from harness.errors import RunError
from harness.hashing import fingerprint
from harness.store.journal import restore
from harness.util.progress import Progress

_CHUNK = 128

Work = Callable[[list[int]], Iterator[tuple[int, Any]]]
"""Takes the indices of the missing keys, and yields values by their place among those."""


class _Line(RootModel[dict[str, Any]]):
    """A value under its key."""


class Journal:
    def __init__(self, path: Path, progress: Progress) -> None:
        self.path, self.progress = path, progress
        self.values = {k: v for line in restore(_Line, path) for k, v in line.root.items()}

    def complete(self, label: str, keys: Sequence[str], work: Work) -> list[Any]:
        if todo := [index for index, key in enumerate(keys) if key not in self.values]:
            with self.progress(label, len(todo)) as advance, self.path.open("ab") as file:
                for place, value in work(todo):
                    self.values[key := keys[todo[place]]] = value
                    file.write(json.dumps({key: value}).encode() + b"\n")
                    file.flush()
                    advance(1)
        if lost := next((key for key in keys if key not in self.values), None):
            raise RunError(f"{label}: nothing came back for {lost}.")
        return [self.values[key] for key in keys]

    def classify(
        self, label: str, classifier: Classifier, groups: Sequence[Sequence[Passage]]
    ) -> list[list[str | None]]:
        """Each passage's likeliest label, or None if it is too long for the classifier."""

        def work(todo: list[int]) -> Iterator[tuple[int, Any]]:
            for start in range(0, len(todo), _CHUNK):
                chunk = [groups[index] for index in todo[start : start + _CHUNK]]
                found = iter(classifier.predict([passage for g in chunk for passage in g]))
                for place, group in enumerate(chunk, start):
                    yield place, [likeliest(p) if (p := next(found)) else None for _ in group]

        keys = [f"labels {fingerprint([classifier.signature, group])}" for group in groups]
        return self.complete(label, keys, work)
