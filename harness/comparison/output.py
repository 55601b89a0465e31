"""Writes the files that users ask for: baselines, reports and boards."""

from pathlib import Path

from harness.data.files import write_atomically
from harness.errors import InputError


def save(path: Path, text: str, *, append: bool = False) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Swapping in a new file would destroy a pipe, or whatever /dev/stdout leads to.
        if append or path.parent == Path("/dev") or (path.exists() and not path.is_file()):
            with path.open("ab") as file:
                file.write(text.encode())
        else:
            write_atomically(path.resolve(), [text.encode()])
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
