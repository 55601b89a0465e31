"""Reads text files, within the stated size limits."""

import os
import unicodedata
from pathlib import Path

from harness.errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_LINE_CHARS = 4_000_000
MAX_TEXT_CHARS = 50_000
MAX_TURNS = 2_000

_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


def is_on_disk(name: str) -> bool:
    """For names that need not be paths. `Path.exists` raises at a long one, and quotes it."""
    return os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111


def read_text(path: Path) -> str:
    """A UTF-8 file, without byte-order marks and with every line end as `\\n`."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise _not_text(path, error.object.count(b"\n", 0, error.start) + 1) from None
    if "\0" in text:
        raise _not_text(path, text.count("\n", 0, text.index("\0")) + 1)
    if text.startswith("{\\rtf"):
        raise InputError(f"{path} is rich text. Save it as plain text.")
    return text.replace("\n\ufeff", "\n")  # files that were joined each bring their mark


def _not_text(path: Path, line: int) -> InputError:
    if path.suffix.lower() in _WORKBOOKS:
        return InputError(f"{path} is a workbook. Save its sheet as CSV UTF-8.")
    return InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.")


def split_lines(text: str, path: Path) -> list[str]:
    """Split on newlines alone: `splitlines` would also break at characters inside a reply."""
    lines = text.removesuffix("\n").split("\n") if text else []
    for number, line in enumerate(lines, start=1):
        if len(line) > MAX_LINE_CHARS:
            raise InputError(
                f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARS:,} characters."
            )
    return lines


def canonical(text: str) -> str:
    """One spelling for accents and line ends.

    No-break spaces stay: TopDial has some, and its published Succ. depends on them.
    """
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def clean_text(text: str) -> str:
    """An utterance as it is used: canonical, stripped and within the limit. Else a ValueError."""
    if len(text) > MAX_TEXT_CHARS:
        raise ValueError(f"a text is longer than the limit of {MAX_TEXT_CHARS:,} characters")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError("a text holds half of a Unicode surrogate pair") from None
    return canonical(text).strip()
