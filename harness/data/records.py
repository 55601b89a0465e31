"""Records from JSON, JSON Lines and CSV, each with the line on which it starts."""

import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationError

from harness.data.files import MAX_LINE_CHARS, clean_text, split_lines
from harness.errors import TOO_DEEP, InputError, explain

Text = Annotated[str, AfterValidator(clean_text)]

_SPACE = re.compile(r"\s*")
_TITLE_ROWS = 10
_NO_DELIMITER = "\x1f"
_NEEDLESSLY_QUOTED = re.compile(r'(?<![^\t])"(?! )[^",;\t]+(?<! )"(?![^\t])')


class blame:
    """Report a ValueError or a failed validation as a fault of this line."""

    # A class, because it is entered for every row, and a generator costs three times as much.
    def __init__(self, path: Path, line: int) -> None:
        self.path, self.line = path, line

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ValueError):
            problem = explain(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{self.path}, line {self.line}: {problem}.") from None
        if isinstance(error, RecursionError):
            raise InputError(f"{self.path}, line {self.line}: {TOO_DEEP}.") from None


class _RepeatedKey(Exception):
    pass


def repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


@lru_cache(maxsize=1024)
def field_name(name: str) -> str:
    """A column or key without its letter case and separators: `Dialogue ID` is `dialogue_id`."""
    return "_".join(name.lower().replace("-", " ").replace("_", " ").split())


@lru_cache(maxsize=1024)
def spelling(name: str) -> str:
    """What all spellings of a name share: `systemPrompt` and `System prompt` give one result."""
    return field_name(name).replace("_", "")


def json_records(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """The items of a JSON array, or else a series of JSON values, as in JSON Lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_object)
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
        found = text[error.pos : error.pos + 20].partition("\n")[0]
        place = f"line {error.lineno}, column {error.colno}" + (found and f": {found!r}")
        raise InputError(f"{path}, line {line}: not valid JSON: {error.msg} ({place}).") from None
    except _RepeatedKey as error:
        raise InputError(f"{path}, line {line}: an object has {error.args[0]!r} twice.") from None
    except RecursionError:
        raise InputError(f"{path}, line {line}: {TOO_DEEP}.") from None
    except ValueError:
        raise InputError(f"{path}, line {line}: a number has too many digits.") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object with no key twice, as two messages without braces between them would have."""
    if len(found := dict(pairs)) < len(pairs):
        raise _RepeatedKey(repeated(key for key, _ in pairs))
    return found


def table_records(
    text: str, path: Path, key_columns: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows of a CSV or TSV file. The header is the first row to name one of `key_columns`."""
    lines = split_lines(text, path)
    if not (found := find_header(lines, path, key_columns)):
        raise InputError(
            f"{path} has no header with one of these columns: {', '.join(key_columns)}."
        )
    start, delimiter, header = found
    if twice := repeated(filter(None, header)):
        raise InputError(f"{path}, line {start}: two columns are named {twice!r}.")
    width = max(i for i, name in enumerate(header) if name) + 1
    for line, cells in _cells(lines, start, delimiter, len(header), path):
        if width > 1 and lines[line - 1] == lines[start - 1]:
            continue  # tables that were joined each bring their header
        if not "".join(cells).strip():
            yield line, {}
        elif len(cells) < width or "".join(cells[width:]).strip():
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, but the header has {width} columns: "
                f"{lines[line - 1][:60]!r}."
            )
        else:
            yield line, {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _cells(
    lines: list[str], start: int, delimiter: str, columns: int, path: Path
) -> list[tuple[int, list[str]]]:
    body = lines[start:]
    if delimiter != "\t":
        # Where the delimiter is a semicolon, a lone column's commas are not quoted. But a comma
        # in every row may be a column that the header lacks.
        lone = columns == 1 and any(line.strip() and delimiter not in line for line in body)
        return _split_rows(lines, start, _NO_DELIMITER if lone else delimiter, path)
    # Tab-separated files are often written with no quoting at all. A writer that does quote
    # leaves alone what needs none, or else quotes the header too.
    if '"' in lines[start - 1] or not any('"' in b and _NEEDLESSLY_QUOTED.search(b) for b in body):
        with suppress(InputError):
            return _split_rows(lines, start, delimiter, path)
    return [(number, line.split("\t")) for number, line in enumerate(body, start=start + 1)]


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


def find_header(
    lines: list[str], path: Path, key_columns: Collection[str]
) -> tuple[int, str, list[str]] | None:
    """The header's line, the delimiter and the columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))
    wanted = set(map(spelling, key_columns))
    usual = "," if path.suffix.lower() == ".csv" else "\t"
    for number, line in enumerate(lines[:_TITLE_ROWS], start=1):
        # The delimiter that makes the most columns is the real one.
        for delimiter in sorted(dict.fromkeys(usual + "\t;,|"), key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = [field_name(cell) for cell in cells]
            if any(spelling(name) in wanted for name in header):
                return number, delimiter, header
    return None


def _skip(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position
