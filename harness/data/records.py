"""Records from JSON, JSON Lines and CSV, each with the line on which it starts."""

import csv
import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationError

from harness.data.files import MAX_LINE_CHARS, clean_text, split_lines
from harness.errors import InputError, explain

Text = Annotated[str, AfterValidator(clean_text)]

_SPACE = re.compile(r"\s*")
_TITLE_ROWS = 10


@contextmanager
def blame(path: Path, line: int) -> Iterator[None]:
    """Report a ValueError or a failed validation as a fault of this line."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{path}, line {line}: {explain(error)}.") from None
    except ValueError as error:
        raise InputError(f"{path}, line {line}: {error}.") from None


def field_name(name: str) -> str:
    """A column or key without its letter case and separators: `Dialogue ID` is `dialogue_id`."""
    return "_".join(name.lower().replace("-", " ").replace("_", " ").split())


def json_records(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """The items of a JSON array, or else a series of JSON values, as in JSON Lines."""
    decoder = json.JSONDecoder()
    position, line, counted = _skip(text, 0), 1, 0
    in_array = text.startswith("[", position)
    if in_array:
        position = _skip(text, position + 1)
    else:
        split_lines(text, path)  # for its limit; an array may be one long line
    try:
        while position < len(text) and not (in_array and text[position] == "]"):
            line += text.count("\n", counted, position)
            counted = position
            value, end = decoder.raw_decode(text, position)
            yield line, value
            position = _skip(text, end)
            if in_array and text.startswith(",", position):
                position = _skip(text, position + 1)
            elif in_array and not text.startswith("]", position):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        if in_array and text[position:].rstrip() != "]":
            raise json.JSONDecodeError("Expecting the file to end with ']'", text, position)
    except json.JSONDecodeError as error:
        # A record that lacks its end is noticed only on the next line, so name its start too.
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{path}, line {line}: not valid JSON: {error.msg} ({place}).") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}, line {line}: JSON that is too deep or too long.") from None


def table_records(
    text: str, path: Path, key_columns: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows of a CSV or TSV file. The header is the first row to name one of `key_columns`."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    lines = split_lines(text, path)
    start, delimiter, header = _find_header(lines, path, key_columns)
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path}, line {start}: two columns are named {twice[0]!r}.")
    try:
        rows = _split_rows(lines, start, delimiter, path)
    except InputError:
        if delimiter != "\t":
            raise
        # Tab-separated files are often written with no quoting at all.
        rows = [(n, line.split("\t")) for n, line in enumerate(lines[start:], start=start + 1)]
    for line, cells in rows:
        with blame(path, line):
            row = _row(header, cells)
        yield line, row


def _split_rows(
    lines: list[str], start: int, delimiter: str, path: Path
) -> list[tuple[int, list[str]]]:
    body = (line + "\n" for line in lines[start:])
    reader = csv.reader(body, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    rows, line = [], start + 1
    try:
        for cells in reader:
            rows.append((line, cells))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}. A cell that starts with a quotation mark must be "
            "wrapped in quotation marks, with those inside it doubled."
        ) from None
    return rows


def _find_header(
    lines: list[str], path: Path, key_columns: Collection[str]
) -> tuple[int, str, list[str]]:
    usual = "\t" if path.suffix.lower() == ".tsv" else ","
    for number, line in enumerate(lines[:_TITLE_ROWS], start=1):
        # The delimiter that makes the most columns is the real one.
        for delimiter in sorted(dict.fromkeys(usual + "\t;,|"), key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = [field_name(cell) for cell in cells]
            if any(name in key_columns for name in header):
                return number, delimiter, header
    raise InputError(f"{path} has no header with one of these columns: {', '.join(key_columns)}.")


def _row(header: list[str], cells: list[str]) -> dict[str, str]:
    """The cells by column. A blank row gives an empty dictionary."""
    if not any(cell.strip() for cell in cells):
        return {}
    last_named = max(i for i, name in enumerate(header) if name)
    if len(cells) <= last_named or any(cell.strip() for cell in cells[last_named + 1 :]):
        raise ValueError(f"{len(cells)} cells, but the header has {last_named + 1} columns")
    return {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _skip(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position
