"""Public data sets: which files they have, where those are, and whether they are the real ones."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from harness.data.files import read_text
from harness.data.records import blame
from harness.errors import InputError
from harness.task import Origin

VERIFIED = "verified.json"
"""Beside downloaded files: the checksums of those that came out of a verified archive."""


@dataclass(frozen=True)
class Official:
    """What is known of one official file."""

    checksum: str | None = None
    """`sha256:HEX`, or `git:HEX` for a git blob id."""
    dialogues: int | None = None
    turns: int | None = None


@dataclass(frozen=True)
class Source:
    url: str
    """An archive that holds the files at any depth, or an address with `{file}` in it."""
    checksum: str | None = None


@dataclass(frozen=True)
class Corpus:
    """A public data set, as registered under the `harness.corpora` entry points."""

    folder: str
    credit: str
    files: Mapping[str, Official]
    sources: tuple[Source, ...]

    def locate(self, names: Sequence[str], data: Path | None) -> list[Path]:
        """Find files under `data` or `HARNESS_DATA`. With neither, download them to the cache."""
        root = data_root(data)
        if root is None:
            from harness.data.download import fetch

            return fetch(self, names, cache_root())
        if not root.exists():
            raise InputError(f"The data folder {root} does not exist.")
        if missing := [name for name in names if not self.find(name, root)]:
            raise InputError(
                f"{root / self.folder} lacks {', '.join(missing)}. Put the data there, or "
                f"download it with: harness data fetch {self.folder} --data {root}"
            )
        return [path for name in names if (path := self.find(name, root))]

    def find(self, name: str, root: Path) -> Path | None:
        """The named file, if it exists. `root` may hold the corpus's folder, or be that folder."""
        return next((p for p in (root / self.folder / name, root / name) if p.is_file()), None)

    def checksum(self, name: str, path: Path) -> str | None:
        """The official file's checksum: a published one, or one noted from a verified archive."""
        return self.files[name].checksum or read_verified(path.parent).get(name)

    def origin(self, name: str, path: Path, dialogues: int = 0, turns: int = 0) -> Origin:
        """Whether `path`, with that many dialogues and turns, is the official file `name`."""
        official = self.files[name]
        if checksum := self.checksum(name, path):
            # Saving a file again on Windows does not make it other data.
            same = matches(path.read_bytes(), checksum)
            same = same or matches(read_text(path).encode(), checksum)
            return "official" if same else "unofficial"
        right_size = dialogues == official.dialogues or turns == official.turns
        return "unverified" if right_size else "unofficial"


def data_root(data: Path | None) -> Path | None:
    root = data or os.environ.get("HARNESS_DATA")
    return Path(root).expanduser() if root else None


def cache_root() -> Path:
    import pooch

    return Path(pooch.os_cache("dialogue-harness"))


def read_verified(folder: Path) -> dict[str, str]:
    file = folder / VERIFIED
    if not file.is_file():
        return {}
    with blame(file, 1):
        return TypeAdapter(dict[str, str]).validate_json(read_text(file))


def matches(content: bytes, checksum: str) -> bool:
    kind, _, expected = checksum.partition(":")
    if kind == "git":
        return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == expected
    return hashlib.new(kind, content).hexdigest() == expected
