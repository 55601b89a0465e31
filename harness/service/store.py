"""The table of jobs. Only the server writes it, and a job is on disk before it is acknowledged."""

import hashlib
import json
import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

from harness.errors import InputError, RunError
from harness.hashing import fingerprint
from harness.service.options import ServeOptions
from harness.service.schema import JobOutcome, JobStatus, Order, State

FORMAT = 1

MAX_CRASHES = 3
MAX_OUTAGES = 10
"""The most server deaths that a job outlasts, in case it is the job that kills the server."""

RETRY_SECONDS = 600
_DAY = 86_400

_TABLES = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    content TEXT NOT NULL,
    "order" TEXT NOT NULL,
    file TEXT,
    state TEXT NOT NULL DEFAULT 'queued',
    created REAL NOT NULL,
    finished REAL,
    crashes INTEGER NOT NULL DEFAULT 0,
    outages INTEGER NOT NULL DEFAULT 0,
    outcome TEXT
);
CREATE INDEX by_state ON jobs (state, number);
CREATE INDEX by_content ON jobs (content);
CREATE TABLE keys (key TEXT PRIMARY KEY, job TEXT NOT NULL);
CREATE TABLE uploads (job TEXT PRIMARY KEY, bytes BLOB NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_OPEN = "state IN ('queued', 'running')"
_REQUEUE = "UPDATE jobs SET state = 'queued' WHERE id = ? AND state = 'running'"
_JOBS = """
SELECT *, CASE state WHEN 'queued' THEN (
    SELECT count(*) FROM jobs AS other WHERE other.state = 'queued' AND other.number < jobs.number
) ELSE 0 END AS ahead FROM jobs
"""


class Upload(NamedTuple):
    name: str
    content: bytes


class Store:
    def __init__(self, folder: Path, options: ServeOptions) -> None:
        self.folder, self.options = folder, options
        self._file, self._writing = folder / "jobs.sqlite3", Lock()
        try:
            self._writer = self._connect()
            version = self._writer.execute("PRAGMA user_version").fetchone()[0]
            if not version:
                self._writer.executescript(_TABLES)
        except sqlite3.DatabaseError as error:
            raise InputError(f"Cannot use {self._file}: {error}.") from None
        if version not in (0, FORMAT):
            raise InputError(
                f"{self._file} has format {version}, and this release reads format {FORMAT}. "
                "Upgrade dialogue-harness."
            )

    def close(self) -> None:
        self._writer.close()

    def run_folder(self, job: str) -> Path:
        return self.folder / "jobs" / job / "run"

    def setting(self, name: str) -> str | None:
        rows = self._read("SELECT value FROM settings WHERE name = ?", name)
        return str(rows[0]["value"]) if rows else None

    def settle(self, name: str, value: str) -> str:
        """Store a setting unless it has a value already, and return the value that stands."""
        with self._write() as db:
            db.execute("INSERT OR IGNORE INTO settings VALUES (?, ?)", (name, value))
        return str(self.setting(name))

    def add(self, order: Order, upload: Upload | None, key: str | None) -> tuple[JobStatus, bool]:
        """Queue a job unless it is a retry. Return it, and whether it is new."""
        fields = order.model_dump(mode="json", exclude_defaults=True)
        file = upload and (upload.name, hashlib.sha256(upload.content).hexdigest())
        content = fingerprint([fields, file])
        with self._write() as db:
            earlier = _earlier(db, content, key)
            job = earlier or secrets.token_hex(8)
            if not earlier:
                self._require_room(db)
                db.execute(
                    'INSERT INTO jobs (id, content, "order", file, created) VALUES (?, ?, ?, ?, ?)',
                    (job, content, json.dumps(fields), upload and upload.name, time.time()),
                )
                if upload:
                    db.execute("INSERT INTO uploads VALUES (?, ?)", (job, upload.content))
            if key:
                db.execute("INSERT OR IGNORE INTO keys VALUES (?, ?)", (key, job))
        return self.job(job), not earlier

    def require_room(self, key: str | None) -> None:
        """Refuse a job that has no room, before its upload is read. A retry needs no room."""
        with closing(self._connect()) as db:
            if not db.execute("SELECT 1 FROM keys WHERE key = ?", (key,)).fetchone():
                self._require_room(db)

    def job(self, job: str) -> JobStatus:
        if found := self._select("WHERE id = ?", job):
            return found[0]
        raise HTTPException(404, f"There is no job {job}.")

    def jobs(self, state: State | None, limit: int, offset: int = 0) -> list[JobStatus]:
        """List the jobs, the newest first. A `limit` of -1 lists all."""
        where = "WHERE state = coalesce(?, state) ORDER BY number DESC LIMIT ? OFFSET ?"
        return self._select(where, state, limit, offset)

    def done(self) -> list[str]:
        """List the ids of the jobs that are done."""
        return [row["id"] for row in self._read("SELECT id FROM jobs WHERE state = 'done'")]

    def upload(self, job: JobStatus) -> Upload | None:
        rows = self._read("SELECT bytes FROM uploads WHERE job = ?", job.id)
        return Upload(job.file, rows[0]["bytes"]) if job.file and rows else None

    def claim(self, models: bool) -> JobStatus | None:
        """Start the oldest queued job, or without `models` the oldest file of predictions."""
        with self._write() as db:
            row = db.execute(
                "SELECT id FROM jobs WHERE state = 'queued' AND (? OR file IS NOT NULL) "
                "ORDER BY number LIMIT 1",
                (models,),
            ).fetchone()
            if row:
                db.execute("UPDATE jobs SET state = 'running' WHERE id = ?", (row[0],))
        return self.job(row[0]) if row else None

    def end(self, job: str, state: State, outcome: JobOutcome) -> None:
        """End a job. The first ending stands, so one cancelled as it finished stays cancelled."""
        with self._write() as db:
            _end(db, job, state, outcome)

    def release(self, job: str) -> None:
        """Queue a job again that was stopped through no fault of its own."""
        with self._write() as db:
            db.execute(_REQUEUE, (job,))

    def crashed(self, job: str, reason: str) -> None:
        with self._write() as db:
            error = f"Its worker crashed {MAX_CRASHES} times. The last time, {reason}."
            _retry(db, job, "crashes", MAX_CRASHES, error)

    def recover(self) -> None:
        """Queue the jobs that were running when the last server was killed."""
        with self._write() as db:
            for (job,) in db.execute("SELECT id FROM jobs WHERE state = 'running'").fetchall():
                error = f"The server was killed {MAX_OUTAGES} times while this job ran."
                _retry(db, job, "outages", MAX_OUTAGES, error)

    def _require_room(self, db: sqlite3.Connection) -> None:
        most, daily = self.options.max_queue, self.options.max_daily
        if db.execute(f"SELECT count(*) FROM jobs WHERE {_OPEN}").fetchone()[0] >= most:
            raise HTTPException(
                429, f"The queue is full, at its limit of {most:,} jobs. Try later."
            )
        if self.options.hidden_test:
            # A file that was refused told its sender nothing.
            recent = "SELECT count(*) FROM jobs WHERE created > ? AND state != 'failed'"
            if db.execute(recent, (time.time() - _DAY,)).fetchone()[0] >= daily:
                raise HTTPException(
                    429, f"This hidden test takes {daily:,} jobs in 24 hours. Try later."
                )

    def _select(self, clauses: str, *values: object) -> list[JobStatus]:
        rows = self._read(f"{_JOBS} {clauses}", *values)
        for row in rows:
            row.update(order=json.loads(row["order"]), outcome=json.loads(row["outcome"] or "null"))
        return [JobStatus.model_validate(row) for row in rows]

    def _read(self, query: str, *values: object) -> list[dict[str, Any]]:
        """Query on a new connection, so that no read waits for a large upload to be written."""
        with closing(self._connect()) as db:
            return [dict(row) for row in db.execute(query, values)]

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._file, timeout=30, isolation_level=None, check_same_thread=False)
        db.row_factory = sqlite3.Row
        return db

    @contextmanager
    def _write(self) -> Iterator[sqlite3.Connection]:
        with self._writing, self._writer as db:
            db.execute("BEGIN IMMEDIATE")
            yield db


def _earlier(db: sqlite3.Connection, content: str, key: str | None) -> str | None:
    """Return the id of the job that this submission is a retry of, if there is one."""
    keyed = "SELECT id, content FROM keys JOIN jobs ON job = id WHERE key = ?"
    if row := db.execute(keyed, (key,)).fetchone():
        if row["content"] != content:
            raise HTTPException(
                409, f"That key belongs to job {row['id']}, which had other content."
            )
        return str(row["id"])
    # A finished job may be out of date, so it answers only what has no other mark of a retry.
    row = db.execute(
        f"SELECT id FROM jobs WHERE content = ? AND ({_OPEN} "
        "OR (? AND state = 'done' AND file IS NOT NULL AND finished > ?)) ORDER BY number DESC",
        (content, key is None, time.time() - RETRY_SECONDS),
    ).fetchone()
    return str(row["id"]) if row else None


def _end(db: sqlite3.Connection, job: str, state: State, outcome: JobOutcome) -> None:
    db.execute(
        f"UPDATE jobs SET state = ?, outcome = ?, finished = ? WHERE id = ? AND {_OPEN}",
        (state, json.dumps(outcome.model_dump()), time.time(), job),
    )
    db.execute("DELETE FROM uploads WHERE job = ?", (job,))


def _retry(db: sqlite3.Connection, job: str, counter: str, most: int, error: str) -> None:
    if db.execute(_REQUEUE, (job,)).rowcount:
        db.execute(f"UPDATE jobs SET {counter} = {counter} + 1 WHERE id = ?", (job,))
    if db.execute(f"SELECT {counter} FROM jobs WHERE id = ?", (job,)).fetchone()[0] >= most:
        _end(db, job, "failed", JobOutcome(error=error, exit_code=RunError.exit_code))
