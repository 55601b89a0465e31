"""A client's file: its name, its limits, and its place on disk."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from starlette.exceptions import HTTPException

from harness.data.records import json_records
from harness.errors import InputError
from harness.service.options import ServeOptions
from harness.service.schema import too_large
from harness.util.text import one_line

_MAX_NAME = 100
_SUFFIX = re.compile(r"\.[a-z]{1,6}")
_SEPARATORS = (b",", b";", b"|", b"\t", b"[", b"{", b'""')
_SEPARATORS_IN_A_ROW = 8
"""How many cells or JSON values a file may have, on average, for each row of the limit."""


class Upload(NamedTuple):
    name: str
    content: bytes


def receive(name: str | None, file: BinaryIO, options: ServeOptions) -> Upload:
    """Read an uploaded file, and refuse one that is past a limit."""
    name = one_line(name or "").replace("\\", "/").rpartition("/")[2][-_MAX_NAME:]
    upload = Upload(name if name.strip(".") else "predictions", file.read())
    if len(upload.content) > (limit := options.max_upload_mb << 20):
        raise HTTPException(413, too_large(limit))
    _require_few_rows(upload, options.max_upload_rows)
    return upload


def stored_at(folder: Path, name: str) -> Path:
    """Return a file's path in its job's folder. Of the client's name, only the ending is kept."""
    suffix = Path(name).suffix.lower()
    return folder / f"predictions{suffix if _SUFFIX.fullmatch(suffix) else ''}"


def _require_few_rows(upload: Upload, most: int) -> None:
    """Refuse a file of countless tiny rows or values, each of which takes memory once parsed."""
    content = upload.content
    if (lines := max(content.count(b"\n"), content.count(b"\r"))) > most:
        excess = f"{lines:,} lines, blank ones included, and this service takes {most:,}"
    elif sum(map(content.count, _SEPARATORS)) > (values := most * _SEPARATORS_IN_A_ROW):
        excess = f"more than {values:,} cells or values, which is this service's limit"
    elif _has_more_json_records(upload, most):
        excess = f"more than {most:,} records, which is this service's limit"
    else:
        return
    raise HTTPException(413, f"{upload.name} has {excess}.")


def _has_more_json_records(upload: Upload, most: int) -> bool:
    # Each record has a text. Whatever else is wrong with the file, its job will say.
    if upload.content.count(b'"') > 2 * most:
        with suppress(InputError, UnicodeDecodeError):
            records = json_records(upload.content.decode("utf-8-sig"), Path(upload.name))
            return next(islice(records, most, None), None) is not None
    return False
