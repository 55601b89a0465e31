"""A finished checkpoint: a folder of files, and a manifest that says how they were made."""

import re
from datetime import datetime
from functools import cached_property
from pathlib import Path

from pydantic import JsonValue

from harness.data import config
from harness.errors import InputError
from harness.hashing import fingerprint, sha256
from harness.store.journal import read_versioned
from harness.store.manifest import MANIFEST
from harness.util.record import Key, Record

FORMAT = 1
UNFINISHED = ".training"
"""The subfolder for unfinished work."""


class Base(Record):
    """The model that training started from."""

    model: str
    revision: str | None
    weights: str
    """A hash of its files."""


class Recipe(Key):
    """Everything that decides the trained weights. Equal recipes are the same training."""

    method: str
    base: Base
    family: str
    """The data set's name."""
    data: str
    """A hash of the training and validation examples."""
    settings: dict[str, JsonValue]


class CheckpointManifest(Record):
    format: int = FORMAT
    created: datetime
    recipe: Recipe
    report: dict[str, JsonValue]
    """Steps, losses, and whatever else the method measured."""
    versions: dict[str, str]
    files: dict[str, str]
    """The SHA-256 of each file, by its path in the folder."""


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def named(cls, family: str, name: str, variant: str | None = None) -> Checkpoint:
        """Return the default checkpoint, in `HARNESS_HOME/checkpoints/FAMILY/NAME[@VARIANT]`."""
        folder = "@".join(_slug(part) for part in (name, variant) if part)
        return cls(config.home() / "checkpoints" / _slug(family) / folder)

    @property
    def finished(self) -> bool:
        return (self.path / MANIFEST).is_file()

    @property
    def started(self) -> bool:
        """Whether a training of this folder is running, or stopped before its end."""
        return (self.path / UNFINISHED).is_dir()

    @cached_property
    def manifest(self) -> CheckpointManifest:
        if not self.finished:
            raise InputError(
                f"The training in {self.path} is unfinished. Repeat its command to resume."
                if self.started
                else f"{self.path} is not a checkpoint: it has no {MANIFEST}."
            )
        return read_versioned(CheckpointManifest, self.path / MANIFEST, FORMAT)

    def verify(self) -> str:
        """Refuse a checkpoint whose files are not as training left them. Else give their hash."""
        for name, digest in self.manifest.files.items():
            file = self.path / name
            if not file.is_file() or sha256(file) != digest:
                problem = "was cut short or changed" if file.exists() else "is missing"
                raise InputError(
                    f"The checkpoint {self.path} is damaged: {name} {problem}. "
                    "Restore it from a copy, or train it again with --overwrite."
                )
        return fingerprint(self.manifest.files)


def _slug(name: str) -> str:
    """Make a name safe for a folder. A changed one gets a hash, so that no two collide."""
    safe = re.sub(r"[^\w.=+-]+", "-", name, flags=re.ASCII)[-80:].strip("-.")
    return name if safe == name else f"{safe}-{fingerprint(name)[:6]}".lstrip("-")
