"""Reads replies that were made elsewhere, in the forms in which people save them."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.data.files import clean_text, read_text, split_lines
from harness.data.records import blame, find_header, json_records, spelling, table_records
from harness.data.rows import Prediction, cell_text, whole_number
from harness.dialogue import Dialogue
from harness.errors import InputError

COLUMNS = {
    "reply": (
        "generated_response", "response", "prediction", "reply", "hypothesis", "output",
        "generated", "completion", "pred", "responses", "predictions", "replies",
    ),
    "dialogue": ("dialogue_id", "dialog_id", "conversation_id", "dialogue", "dialog"),
    "round": (
        "round", "turn_id", "turn", "round_id", "round_number", "turn_number", "turn_index",
        "turn_idx",
    ),
    "reference": ("reference", "gold_response", "gold", "ref"),
    "query": ("query",),
}  # fmt: skip
_SPELLINGS = {field: list(map(spelling, names)) for field, names in COLUMNS.items()}

_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"|\s*\[\s*"(?:[^"\\]|\\.)*"\s*[,\]]')
_CELL_ERROR = re.compile(r"#(?:NAME\?|VALUE!|REF!|DIV/0!|NUM!|ERROR!|N/A)|Err:5\d\d")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_NUMBERED = re.compile(r"(\d{1,9})(?:[.):] |[,;])")

ReplyFormat = Callable[[str, Path, Sequence[Dialogue]], list[Prediction] | None]
"""Gives the rows in a file's text, or None if it is in another format. It may use the dialogues,
if there are any, to give the rows their ids."""


def read_predictions(
    path: Path, formats: Iterable[ReplyFormat] = (), dialogues: Sequence[Dialogue] = ()
) -> list[Prediction]:
    """The rows of a file in one of `formats`, or in JSON, a table or one reply a line."""
    text, suffix = read_text(path), path.suffix.lower()
    for read in formats:
        if (rows := read(text, path, dialogues)) is not None:
            return rows
    if suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(text):
        return [_parse(path, *record) for record in json_records(text, path)]
    if suffix in (".csv", ".tsv") or _has_header(text, path):
        return [_cells(path, *row) for row in table_records(text, path, COLUMNS["reply"])]
    lines = [line.strip() for line in split_lines(text, path)]
    if len(filled := list(filter(None, lines))) > 1 and (doubt := _doubt(filled)):
        raise InputError(
            f"{path} is read as one reply a line, but {doubt} "
            "If that is all part of the replies, save them as JSON Lines."
        )
    return [_cells(path, *row) for row in enumerate(lines, start=1)]


def _doubt(lines: Sequence[str]) -> str | None:
    """Why the lines seem to be another format. Any text would pass for one reply a line."""
    if all("\t" in line for line in lines):
        return "every line has a tab. Add a header that names the column of replies `response`."
    if all(line.startswith(("{'", "['")) and line.endswith(("}", "]")) for line in lines):
        return "every line is a Python value. Write them with json.dumps, not print."
    if _count_up(lines):
        return "the lines are numbered. Remove the numbers."
    if _quoted_as_cells(lines):
        return "lines are quoted as a spreadsheet's cells are. Add a first line: response."
    return None


def _count_up(lines: Sequence[str]) -> bool:
    first = int(not lines[0].startswith("0"))
    numbers = (match and int(match[1]) for match in map(_NUMBERED.match, lines))
    return all(number == expected for expected, number in enumerate(numbers, start=first))


def _quoted_as_cells(lines: Sequence[str]) -> bool:
    """Whether lines are quoted just where a cell would need it, which a model would not do."""
    quoted = [line for line in lines if '"' in line]
    if not quoted or not all(map(_QUOTED.fullmatch, quoted)):
        return False
    insides = [line[1:-1] for line in quoted]
    if any('"' in inside for inside in insides):
        return True
    bare = [line for line in lines if '"' not in line]
    return bool(bare) and any(
        all(mark in inside for inside in insides) and not any(mark in line for line in bare)
        for mark in ",;"
    )


def _has_header(text: str, path: Path) -> bool:
    """Whether a .txt file is a table. A reply such as `Reply, please` is not a header."""
    lines = text[:20_000].lstrip().split("\n")
    if not (found := find_header(lines, path, COLUMNS["reply"])):
        return False
    line, delimiter, header = found
    known = sum(any(spelling(name) in names for name in header) for names in _SPELLINGS.values())
    known += any(name == "id" or name.endswith("_id") for name in header)
    return known > 1 or (line == 1 and delimiter == "\t")


def _cells(path: Path, line: int, row: str | dict[str, str]) -> Prediction:
    """Read a row that may have been through a spreadsheet."""
    if not row:
        return Prediction(line, "", blank=True)
    found = _parse(path, line, row)
    with blame(path, line):
        if _CELL_ERROR.fullmatch(found.reply):
            raise ValueError(
                f"the reply is {found.reply}, a spreadsheet's error: it takes text that starts "
                "with =, + or - for a formula. Import the replies into it as text"
            )
    return found


def _parse(path: Path, line: int, record: Any) -> Prediction:
    with blame(path, line):
        if isinstance(record, str):
            return Prediction(line, clean_text(record))
        if not isinstance(record, dict):
            raise ValueError("expected a reply, or an object that holds one")
        columns, unread = _columns(tuple(record))
        found = {field: _sole(record[key]) for field, key in columns.items()}
        if not isinstance(reply := found["reply"], str):
            raise ValueError(f"the reply must be text, not {json.dumps(reply)[:40]}")
        round_ = found.get("round")
        return Prediction(
            line,
            clean_text(reply),
            cell_text(found.get("dialogue")),
            None if round_ is None else whole_number(round_),
            _text(found.get("reference")),
            _text(found.get("query")),
            {key: record[key] for key in unread} if unread else None,
        )


def _sole(value: Any) -> Any:
    """The item in a list of one, as tools that can sample several replies save them."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _text(value: object) -> str | None:
    return None if value is None else str(value)


@lru_cache(maxsize=16)
def _columns(keys: tuple[str, ...]) -> tuple[dict[str, str], list[str]]:
    """Which key holds each field that the record has, and the other keys."""
    found = {}
    for field, names in _SPELLINGS.items():
        matches = [key for key in keys if spelling(key) in names]
        if len(matches) > 1 and field == "reply":
            raise ValueError(f"{' and '.join(matches)} could each be the reply; keep only one")
        if matches:
            found[field] = min(matches, key=lambda key: names.index(spelling(key)))
    if "reply" not in found:
        raise ValueError(f"no reply here; name it one of: {', '.join(COLUMNS['reply'])}")
    return found, [key for key in keys if key not in found.values()]
