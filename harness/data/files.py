"""Text files in and out, within the stated size limits."""

from collections.abc import Iterable
from os import fsync
from pathlib import Path

from harness.errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_LINE_CHARS = 4_000_000
MAX_TEXT_CHARS = 50_000
MAX_TURNS = 2_000

PARTIAL = ".partial"


def read_text(path: Path) -> str:
    """A UTF-8 file, without its byte-order mark and with every line end as `\\n`."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.")
    return text


def split_lines(text: str, path: Path) -> list[str]:
    """Split on newlines alone: `splitlines` would also break at characters inside a reply."""
    lines = text.removesuffix("\n").split("\n") if text else []
    for number, line in enumerate(lines, start=1):
        if len(line) > MAX_LINE_CHARS:
            raise InputError(
                f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARS:,} characters."
            )
    return lines


def clean_text(text: str) -> str:
    """An utterance as it is used: stripped, within the limit, and encodable. Else a ValueError."""
    if len(text) > MAX_TEXT_CHARS:
        raise ValueError(f"a text is longer than the limit of {MAX_TEXT_CHARS:,} characters")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError("a text holds half of a Unicode surrogate pair") from None
    return text.strip()


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    """Replace `path` with the whole new content, or leave it as it was."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
