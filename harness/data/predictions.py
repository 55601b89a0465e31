"""Reads replies that were made elsewhere, in the forms in which people save them."""

import json
import re
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from harness.data import world_logs
from harness.data.files import clean_text, read_text, split_lines
from harness.data.plain import require_plain
from harness.data.records import blame, find_header, json_records, spelling, table_records
from harness.data.rows import Prediction, cell_text, whole_number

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


def read_predictions(path: Path) -> list[Prediction]:
    text, suffix = read_text(path), path.suffix.lower()
    if world_logs.is_text_format(text):  # ParlAI gives it whatever suffix it is told to
        return world_logs.read_text_format(text, path)
    if suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(text):
        return _read_json(text, path)
    if suffix in (".csv", ".tsv") or _has_header(text, path):
        return [_cells(path, *row) for row in table_records(text, path, COLUMNS["reply"])]
    lines = split_lines(text, path)
    require_plain(lines, path)
    return [_cells(path, line, reply.strip()) for line, reply in enumerate(lines, start=1)]


def _read_json(text: str, path: Path) -> list[Prediction]:
    rest = json_records(text, path)
    first = list(islice(rest, 1))
    if first and world_logs.is_episode(first[0][1]):
        return world_logs.read_conversations(chain(first, rest), path)
    return [_parse(path, line, record) for line, record in chain(first, rest)]


def _has_header(text: str, path: Path) -> bool:
    """Tables are also saved as .txt, where a reply such as `Reply, please` is not a header."""
    lines = text[:20_000].lstrip().split("\n")
    if not (found := find_header(lines, path, COLUMNS["reply"])):
        return False
    line, delimiter, header = found
    known = sum(any(spelling(name) in names for name in header) for names in _SPELLINGS.values())
    known += any(name == "id" or name.endswith("_id") for name in header)
    return known > 1 or (line == 1 and delimiter == "\t")


def _cells(path: Path, line: int, row: str | dict[str, str]) -> Prediction:
    """A row that may have been through a spreadsheet."""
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
    """Tools that can sample several replies, or take several references, save a list of one."""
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
