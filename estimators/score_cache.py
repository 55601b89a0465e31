"""Caches the scores of the references, which are the same for every model.

It holds hashes and scores, and no text. Losing it costs time and nothing else.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pydantic import JsonValue

from harness.data.corpus import cache_root

_UNUSABLE = OSError, sqlite3.Error
"""A read-only, full or damaged cache does not stop a run."""


def location() -> Path:
    return cache_root() / "reference-scores-1.sqlite3"


def load(keys: Iterable[str]) -> dict[str, JsonValue]:
    with suppress(*_UNUSABLE), _opened() as database:
        query = "SELECT key, score FROM scores WHERE key IN (SELECT value FROM json_each(?))"
        rows = database.execute(query, [json.dumps(list(keys))])
        return {key: json.loads(score) for key, score in rows}
    return {}


def save(scores: Mapping[str, JsonValue]) -> None:
    with suppress(*_UNUSABLE), _opened() as database:
        rows = [(key, json.dumps(score)) for key, score in scores.items()]
        database.executemany("INSERT OR IGNORE INTO scores VALUES (?, ?)", rows)


@contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    location().parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(location())) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS scores (key TEXT PRIMARY KEY, score TEXT)")
        yield database
