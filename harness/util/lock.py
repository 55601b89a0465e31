"""Keeps two processes from writing one folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.errors import InputError

LOCK = ".lock"


@contextmanager
def hold(folder: Path, wait: bool = False) -> Iterator[None]:
    """Create and lock `folder`. The system frees the lock when its holder dies, however it dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK, blocking=wait)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is writing {folder}. Let it finish first.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
