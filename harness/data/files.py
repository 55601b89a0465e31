"""Reads text files, within the stated size limits."""

import os
import unicodedata
from pathlib import Path

from harness.errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_LINE_CHARS = 4_000_000
MAX_TEXT_CHARS = 50_000
MAX_TURNS = 2_000

_SUFFIXES = {
    (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"): "a workbook. Save its sheet as CSV UTF-8",
    (".docx", ".doc", ".odt", ".pages"): "a word processor's document. Save it as plain text",
    (".tar",): "an archive. Unpack it, and name the file inside",
}
_EXPORT = "Export it as JSON Lines"
_BINARY = {
    (b"\x1f\x8b",): "compressed with gzip. Unpack it first",
    (b"BZh",): "compressed with bzip2. Unpack it first",
    (b"\xfd7zXZ",): "compressed with xz. Unpack it first",
    (b"\x28\xb5\x2f\xfd",): "compressed with Zstandard. Unpack it first",
    (b"PK\x03\x04",): "a zip archive. Unpack it, and name the file inside",
    (b"7z\xbc\xaf", b"Rar!"): "an archive. Unpack it, and name the file inside",
    (b"PAR1",): f"a Parquet file. {_EXPORT}",
    (b"ARROW1", b"\xff\xff\xff\xff"): f"an Arrow file. {_EXPORT}",
    (b"SQLite format",): f"a SQLite database. {_EXPORT}",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): f"a Python pickle. {_EXPORT}",
    (b"\x93NUMPY",): f"a NumPy array. {_EXPORT}",
    (b"%PDF",): "a PDF document. Save its text as plain text",
    (b"\x89PNG", b"\xff\xd8\xff"): "an image. Save the text that it holds as plain text",
}
"""How files begin that were never text, with what to tell their owner."""


def is_on_disk(name: str) -> bool:
    """Whether a name is an existing path. `Path.exists` raises at a long one, and quotes it."""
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
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer. Fetch the file with: git lfs pull")
    return text.replace("\n\ufeff", "\n")  # files that were joined each bring their mark


def _not_text(path: Path, line: int) -> InputError:
    """The error for a file that did not decode, which says what the file is if that shows."""
    kinds = [kind for suffixes, kind in _SUFFIXES.items() if path.suffix.lower() in suffixes]
    if path.is_file():  # a pipe cannot be read again
        with path.open("rb") as file:
            start = file.read(16)
        kinds += [kind for marks, kind in _BINARY.items() if start.startswith(marks)]
    if kinds:
        return InputError(f"{path} is {kinds[0]}.")
    hint = ' A spreadsheet calls that "CSV UTF-8".' if path.suffix.lower() == ".csv" else ""
    return InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.{hint}")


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
    """The text with one spelling for accents and line ends.

    No-break spaces stay: TopDial has some, and its published Succ. depends on them.
    """
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def clean_text(text: str) -> str:
    """An utterance made canonical and stripped. One that cannot be used is a ValueError."""
    if len(text) > MAX_TEXT_CHARS:
        raise ValueError(f"a text is longer than the limit of {MAX_TEXT_CHARS:,} characters")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError("a text holds half of a Unicode surrogate pair") from None
    return canonical(text).strip()
