"""Guards a folder of resumable work against a second process, and against other work."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError, RunError
from harness.util.atomic import PARTIAL
from harness.util.lock import LOCK, hold
from harness.util.record import Key


class FolderKind(NamedTuple):
    """A kind of folder that a command writes, such as a run or a checkpoint."""

    noun: str
    stored_key: Callable[[Path], Key | None]
    """Reads the key of what a folder holds. It returns None if that is not of this kind."""
    foreign: str
    """What to say of a folder of other files."""
    advice: str = "choose another --out"


def refuse_other(folder: Path, key: Key, kind: FolderKind) -> None:
    """Raise unless `folder` is absent, empty, or holds the work that has this key."""
    if (stored := kind.stored_key(folder)) is None:
        others = (file for file in folder.glob("*") if file.name != LOCK and file.suffix != PARTIAL)
        if folder.is_file() or any(others):
            raise InputError(f"{folder} {kind.foreign}. Choose another --out.")
    elif differences := stored.differences(key):
        raise InputError(
            f"{folder} holds a different {kind.noun} ({'; '.join(differences)}). "
            f"It was left as it is: {kind.advice}."
        )


@contextmanager
def claim(folder: Path, key: Key, kind: FolderKind, lock: bool = True) -> Iterator[None]:
    """Hold `folder` for the work that has this key. Of processes that share it, only one locks."""
    refuse_other(folder, key, kind)  # before the lock leaves its file there
    with hold(folder) if lock else nullcontext():
        refuse_other(folder, key, kind)  # another process may have come and gone
        try:
            yield
        except OSError as error:
            raise RunError(
                f"{error}. Finished work is kept in {folder}; the same command resumes it."
            ) from error
