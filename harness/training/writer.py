"""Writes a checkpoint. Whatever its folder held stays there until the new one is whole."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from os import fsync
from pathlib import Path

from pydantic import JsonValue

from harness.errors import InputError
from harness.hashing import fingerprint_files, sha256
from harness.store.claim import FolderKind, claim
from harness.store.journal import write_json
from harness.store.manifest import MANIFEST
from harness.util.atomic import write_atomically
from harness.util.version import __version__

from . import processes
from .checkpoint import UNFINISHED, Checkpoint, CheckpointManifest, Recipe

log = logging.getLogger(__name__)

_COMPLETE = "whole"


class CheckpointWriter:
    """Keeps a training's snapshots, and puts its final files in place."""

    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self.folder, self.recipe = folder, recipe
        self.path = folder / UNFINISHED / recipe.hash
        """Holds the Trainer's snapshots. Each recipe has its own, so none resumes another's."""

    def mark_complete(self, step: int) -> None:
        """Mark a step's snapshot as whole, and only then remove the earlier ones."""
        snapshot = self.path / f"checkpoint-{step}"
        write_atomically(snapshot / _COMPLETE, [_digest(snapshot).encode()])
        self._keep_only(snapshot)

    def last_snapshot(self) -> Path | None:
        """The snapshot to resume from, if any. Those that were cut short are removed."""
        marks = sorted(self.path.glob(f"*/{_COMPLETE}"), key=lambda mark: -step_of(mark.parent))
        whole = (m.parent for m in marks if m.read_bytes() == _digest(m.parent).encode())
        snapshot = next(whole, None)
        if marks and not snapshot:
            log.warning("The snapshot %s is damaged, so training starts again.", marks[0].parent)
        processes.wait_for_all()
        if processes.is_main():
            self._keep_only(snapshot)
        processes.wait_for_all()
        return snapshot

    def publish(self, save: Callable[[Path], object], report: Mapping[str, JsonValue]) -> None:
        """Have `save` write the checkpoint's files into an empty folder, and put them in place."""
        if processes.is_main():
            staged = self.path / "staged"
            shutil.rmtree(staged, ignore_errors=True)
            staged.mkdir(parents=True)
            save(staged)
            files = {f.relative_to(staged).as_posix(): f for f in _flushed_files(staged)}
            manifest = CheckpointManifest(
                created=datetime.now(UTC),
                recipe=self.recipe,
                report=dict(report),
                versions={"dialogue-harness": __version__}
                | {name: version(name) for name in ("torch", "transformers", "peft")},
                files={name: sha256(file) for name, file in files.items()},
            )
            self._remove_published()
            for name, file in files.items():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                file.replace(self.folder / name)
            write_json(self.folder / MANIFEST, manifest)
            shutil.rmtree(self.path)
        processes.wait_for_all()

    def _remove_published(self) -> None:
        """Remove only what the manifest lists, since the user may keep other files here."""
        with suppress(InputError):
            listed = Checkpoint(self.folder).manifest.files
            (self.folder / MANIFEST).unlink()
            for file in list(self.folder.rglob("*")):
                if file.relative_to(self.folder).as_posix() in listed:
                    file.unlink()

    def _keep_only(self, snapshot: Path | None) -> None:
        for other in self.path.glob("checkpoint-*"):
            if other != snapshot:
                shutil.rmtree(other)


@contextmanager
def open_checkpoint(
    folder: Path, recipe: Recipe, overwrite: bool = False
) -> Iterator[CheckpointWriter | None]:
    """Lock `folder` for training. Gives None if it already holds this recipe's checkpoint.

    A different checkpoint is an error, unless `overwrite` is set. Anything else always is.
    """

    def stored_key(folder: Path) -> Recipe | None:
        if not (existing := Checkpoint(folder)).finished:
            return recipe if existing.started else None  # each recipe has its own snapshots
        stored = existing.manifest.recipe  # reading it shows that this is no other kind of folder
        return recipe if overwrite else stored

    advice = "keep both with --name or --out, or replace it with --overwrite"
    kind = FolderKind("checkpoint", stored_key, "exists and is not a checkpoint", advice)
    writer, existing = CheckpointWriter(folder, recipe), Checkpoint(folder)
    with claim(folder, recipe, kind, lock=processes.is_main()):
        if trained := existing.finished and not overwrite:
            existing.verify()
            log.info("%s already holds this training.", folder)
        processes.wait_for_all()
        try:
            yield None if trained else writer
        finally:
            if processes.is_main():
                with suppress(OSError):  # each goes only if it is empty
                    writer.path.rmdir()
                with suppress(OSError):
                    writer.path.parent.rmdir()


def step_of(snapshot: Path) -> int:
    return int(snapshot.name.removeprefix("checkpoint-"))


def _digest(snapshot: Path) -> str:
    return fingerprint_files(file for file in _flushed_files(snapshot) if file.stem != _COMPLETE)


def _flushed_files(folder: Path) -> Iterator[Path]:
    for file in sorted(folder.rglob("*")):
        if file.is_file():
            with file.open("ab") as handle:
                fsync(handle.fileno())
            yield file
