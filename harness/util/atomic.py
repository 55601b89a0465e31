"""Writes files so that a crash, a second writer or a mistyped path loses nothing."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from harness.errors import InputError

PARTIAL = ".partial"

_HEAD_BYTES = 1 << 14


class FileKind(NamedTuple):
    """A kind of file that a command exports, such as a JUnit report."""

    noun: str
    """With its article, for messages: "a baseline"."""
    pattern: str
    """A regular expression that matches at the start of every such file, of any release."""

    def describes(self, path: Path) -> bool:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")
        return re.match(self.pattern, head, re.DOTALL) is not None


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    """Replace `path` with the whole new content and keep its mode, or leave it as it was."""
    partial = path.with_name(f"{path.name[:40]}.{uuid.uuid4().hex}{PARTIAL}")  # one a writer
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_replaceable(path: Path, kind: FileKind) -> None:
    """Refuse a path that holds anything but an earlier export of the same kind."""
    if _is_stream(path):
        return
    try:
        foreign = path.is_dir() or (
            path.exists() and path.stat().st_size and not kind.describes(path)
        )
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    if foreign:
        raise InputError(
            f"{path} exists and is not {kind.noun}, so it was left as it is. Choose another path."
        )


def save(path: Path, text: str, kind: FileKind, *, append: bool = False) -> None:
    """Write a file that the user asked for. It replaces only a file of its own kind."""
    if not append:
        require_replaceable(path, kind)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if append or _is_stream(path):
            with path.open("ab") as file:
                file.write(text.encode())
        else:
            write_atomically(path.resolve(), [text.encode()])
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _is_stream(path: Path) -> bool:
    """Swapping in a new file would destroy a pipe, or whatever /dev/stdout leads to."""
    return path.parent == Path("/dev") or path.is_fifo() or path.is_char_device()
