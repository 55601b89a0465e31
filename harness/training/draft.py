"""A checkpoint in the making. Whatever its folder held stays there until the new one is whole."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from os import fsync
from pathlib import Path

from pydantic import JsonValue

from harness.errors import InputError, RunError
from harness.hashing import fingerprint_files, sha256
from harness.store.manifest import MANIFEST
from harness.util.atomic import write_atomically
from harness.util.lock import LOCK, hold
from harness.util.version import __version__

from . import processes
from .checkpoint import DRAFTS, Checkpoint, CheckpointManifest, Recipe

log = logging.getLogger(__name__)

_SEAL = "whole"


class CheckpointWriter:
    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self.folder, self.recipe = folder, recipe
        self.path = folder / DRAFTS / recipe.hash
        """Holds the Trainer's snapshots. Each recipe has its own, so none resumes another's."""

    def seal(self, step: int) -> None:
        """Mark a step's snapshot as whole, and only then remove the earlier ones."""
        snapshot = self.path / f"checkpoint-{step}"
        write_atomically(snapshot / _SEAL, [_digest(snapshot).encode()])
        self._keep_only(snapshot)

    def last_snapshot(self) -> Path | None:
        """Where to resume from. Snapshots that were cut short are removed."""
        seals = sorted(self.path.glob(f"*/{_SEAL}"), key=lambda seal: -step_of(seal.parent))
        whole = (s.parent for s in seals if s.read_bytes() == _digest(s.parent).encode())
        snapshot = next(whole, None)
        if seals and not snapshot:
            log.warning("The snapshot %s is damaged, so training starts again.", seals[0].parent)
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
            text = manifest.model_dump_json(indent=2) + "\n"
            write_atomically(self.folder / MANIFEST, [text.encode()])
            shutil.rmtree(self.path)
        processes.wait_for_all()

    def _remove_published(self) -> None:
        """Only what the manifest lists: the user may keep other files here."""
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
def claim(
    folder: Path, recipe: Recipe, overwrite: bool = False
) -> Iterator[CheckpointWriter | None]:
    """Lock `folder` for training. Gives None if it already holds this recipe's checkpoint.

    A different checkpoint is an error, unless `overwrite` is set. Anything else always is.
    """
    _is_trained(folder, recipe, overwrite)
    draft = CheckpointWriter(folder, recipe)
    with ExitStack() as stack:
        if processes.is_main():
            stack.enter_context(hold(folder))
            stack.callback(_remove_if_empty, draft.path, draft.path.parent)
        trained = _is_trained(folder, recipe, overwrite)  # another process may have come and gone
        processes.wait_for_all()
        if trained:
            log.info("%s already holds this training.", folder)
        try:
            yield None if trained else draft
        except OSError as error:
            raise RunError(f"{error}. The same command resumes the training.") from error


def step_of(snapshot: Path) -> int:
    return int(snapshot.name.removeprefix("checkpoint-"))


def _is_trained(folder: Path, recipe: Recipe, overwrite: bool) -> bool:
    existing = Checkpoint(folder)
    if not existing.finished:
        empty = not folder.exists() or (
            folder.is_dir() and all(file.name == LOCK for file in folder.iterdir())
        )
        if not (empty or existing.started):
            raise InputError(f"{folder} exists and is not a checkpoint. Choose another --out.")
        return False
    differences = existing.manifest.recipe.differences(recipe)
    if overwrite:
        return False
    if differences:
        raise InputError(
            f"{folder} holds a different checkpoint ({'; '.join(differences)}). It was left as "
            "it is: keep both with --name or --out, or replace it with --overwrite."
        )
    existing.verify()
    return True


def _remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _digest(snapshot: Path) -> str:
    return fingerprint_files(file for file in _flushed_files(snapshot) if file.stem != _SEAL)


def _flushed_files(folder: Path) -> Iterator[Path]:
    for file in sorted(folder.rglob("*")):
        if file.is_file():
            with file.open("ab") as handle:
                fsync(handle.fileno())
            yield file
