"""Keeps a judge's answers across runs, so that an equal request is paid for once.

It holds hashes and answers, and no question, address or key. Losing it costs only money.
"""

import hashlib
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from harness.data import config
from harness.data.corpus import cache_root
from harness.dialogue import Request, RoundKey
from harness.provider import Decoding, Identity, Reply, StructuredRequest, Usage

VARIABLE = "HARNESS_JUDGE_CACHE"
_TABLE = "CREATE TABLE IF NOT EXISTS answers (key, served, text, PRIMARY KEY (key, served))"
Ask = Callable[[Sequence[Request], Decoding], Iterator[tuple[int, Reply]]]


def location() -> Path | None:
    """The cache's file, unless the cache is switched off."""
    if chosen := os.environ.get(VARIABLE):
        return None if chosen == "off" else Path(chosen).expanduser()
    folder = config.home() if os.environ.get("HARNESS_HOME") else cache_root()
    return folder / "judge-answers-1.sqlite3"


class AnswerCache:
    """One model's answers to structured requests, which are a judge's first tries.

    A retry is a plain request, so it always reaches the server. It also shows that the first
    answer was invalid, which is then forgotten.
    """

    def __init__(self, identity: Identity) -> None:
        self._model, self._file = identity.settings, location()
        self._served: str | None = None
        """What the server calls the model now. Only an answer tells."""
        self._first_tries = defaultdict[RoundKey, list[str]](list)

    def replies(
        self, ask: Ask, requests: Sequence[Request], decoding: Decoding
    ) -> Iterator[tuple[int, Reply]]:
        if not (self._file and requests and isinstance(requests[0], StructuredRequest)):
            for request in requests if self._first_tries else ():
                for key in self._first_tries.pop(request.key, ()):
                    self._run("DELETE FROM answers WHERE key = ?", key)
            yield from ask(requests, decoding)
            return
        keys = [self._key(request, decoding) for request in requests]
        query = "SELECT * FROM answers WHERE key IN (SELECT value FROM json_each(?))"
        stored = {(key, served): text for key, served, text in self._run(query, json.dumps(keys))}
        for request, key in zip(requests, keys, strict=True):
            self._first_tries[request.key].append(key)

        def fresh(indexes: list[int]) -> Iterator[tuple[int, Reply]]:
            for place, reply in ask([requests[index] for index in indexes], decoding):
                self._keep(keys[indexes[place]], reply)
                yield indexes[place], reply

        left = list(range(len(requests)))
        if stored and not self._served:  # one request tells the name: a new one, if there is any
            known = {key for key, _ in stored}
            yield from fresh([left.pop(next((i for i in left if keys[i] not in known), 0))])
        missing, served = [], self._served or ""
        for index in left:
            if text := stored.get((keys[index], served)):
                yield index, Reply(text, usage=Usage(reused=1, served=[served]))
            else:
                missing.append(index)
        yield from fresh(missing)

    def _key(self, request: Request, decoding: Decoding) -> str:
        schema = getattr(request, "schema", None)
        parts = [self._model, request.instruction, request.history, schema, decoding.model_dump()]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def _keep(self, key: str, reply: Reply) -> None:
        if reply.usage and reply.usage.served:
            self._served = served = reply.usage.served[-1]
            if not (reply.failure or reply.refused or reply.cut_short or reply.truncated):
                self._run(
                    "INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", key, served, reply.text
                )

    def _run(self, statement: str, *values: str) -> list[tuple[str, str, str]]:
        """A statement's rows. A read-only, full or damaged cache does not stop a run."""
        if not self._file:
            return []
        with suppress(OSError, sqlite3.Error):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.touch(mode=0o600)  # an answer may quote a private dialogue
            with closing(sqlite3.connect(self._file)) as database, database:
                database.execute("PRAGMA synchronous = OFF")
                database.execute(_TABLE)
                return database.execute(statement, values).fetchall()
        return []
