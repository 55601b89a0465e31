"""Reads replies that were made elsewhere, in the forms in which people save them."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from harness.data.files import clean_text, read_text, split_lines
from harness.data.records import blame, field_name, json_records, table_records

COLUMNS = {
    "reply": (
        "generated_response", "response", "prediction", "reply", "hypothesis", "output",
        "generated", "completion", "pred", "responses", "predictions", "replies",
    ),
    "dialogue": ("dialogue_id", "dialog_id", "conversation_id", "dialogue", "dialog"),
    "round": ("round", "turn_id", "turn", "round_id"),
    "reference": ("reference", "gold_response", "gold", "ref"),
    "query": ("query",),
}  # fmt: skip


class Prediction(NamedTuple):
    line: int
    reply: str
    dialogue: str | None = None
    round: int | None = None
    reference: str | None = None
    query: str | None = None
    blank: bool = False
    """A row with nothing in it: either an empty reply or mere spacing."""


def read_predictions(path: Path) -> list[Prediction]:
    text, suffix = read_text(path), path.suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson") or _holds_json_objects(text):
        return [_parse(path, line, record) for line, record in json_records(text, path)]
    if suffix in (".csv", ".tsv") or _starts_with_header(text):
        rows = table_records(text, path, COLUMNS["reply"])
        return [_parse(path, line, row) if row else _blank(line) for line, row in rows]
    lines = enumerate(split_lines(text, path), start=1)
    return [_parse(path, line, reply) if reply.strip() else _blank(line) for line, reply in lines]


def _holds_json_objects(text: str) -> bool:
    return "".join(text[:200].split()).startswith(('{"', '[{"'))


def _starts_with_header(text: str) -> bool:
    """Spreadsheets save tab-separated tables as .txt."""
    first = text[:2000].lstrip().partition("\n")[0]
    return any(field_name(cell) in COLUMNS["reply"] for cell in first.split("\t"))


def _blank(line: int) -> Prediction:
    return Prediction(line, "", blank=True)


def _parse(path: Path, line: int, record: Any) -> Prediction:
    with blame(path, line):
        if isinstance(record, str):
            return Prediction(line, clean_text(record))
        if not isinstance(record, dict):
            raise ValueError("expected a reply, or an object that holds one")
        found = {field: record[key] for field, key in _columns(tuple(record)).items()}
        if not isinstance(reply := found["reply"], str):
            raise ValueError(f"the reply must be text, not {json.dumps(reply)[:40]}")
        dialogue, round_ = found.get("dialogue"), found.get("round")
        reference, query = found.get("reference"), found.get("query")
        return Prediction(
            line,
            clean_text(reply),
            None if dialogue is None else str(dialogue).strip(),
            None if round_ is None else _whole_number(round_),
            None if reference is None else str(reference),
            None if query is None else str(query),
        )


@lru_cache(maxsize=16)
def _columns(keys: tuple[str, ...]) -> dict[str, str]:
    """Which key holds each field that the record has."""
    found = {}
    for field, names in COLUMNS.items():
        matches = [key for key in keys if field_name(key) in names]
        if len(matches) > 1 and field == "reply":
            raise ValueError(f"{' and '.join(matches)} could each be the reply; keep only one")
        if matches:
            found[field] = min(matches, key=lambda key: names.index(field_name(key)))
    if "reply" not in found:
        raise ValueError(f"no reply here; name it one of: {', '.join(COLUMNS['reply'])}")
    return found


def _whole_number(value: object) -> int:
    # Spreadsheets and data frames write 3 as 3.0.
    if match := re.fullmatch(r"(\d{1,9})(?:[.,]0{1,2})?", str(value).strip()):
        return int(match[1])
    raise ValueError(f"the round must be a whole number, not {value!r}")
