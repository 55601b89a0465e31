"""The table of jobs. Only the server writes it, and a job is on disk before it is acknowledged."""

import hashlib
import json
import math
import secrets
import shutil
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from starlette.exceptions import HTTPException

from harness.errors import RunError
from harness.hashing import fingerprint
from harness.service.database import OWNER, Database
from harness.service.schema import OPEN, JobOutcome, JobStatus, Order, State
from harness.service.uploads import Upload

MAX_CRASHES = 3
MAX_OUTAGES = 10
"""The most server deaths that a job outlasts, in case it is the job that kills the server."""

RETRY_SECONDS = 600
_DAY = 86_400

_OPEN = "state IN ('queued', 'running')"
_REQUEUE = "UPDATE jobs SET state = 'queued' WHERE id = ? AND state = 'running'"
_QUEUE = """
SELECT id, team FROM (
    SELECT id, team, number, state,
        row_number() OVER (PARTITION BY team ORDER BY state DESC, number) AS place
    FROM jobs WHERE state = 'running' OR (state = 'queued' AND (? OR file IS NOT NULL))
) LEFT JOIN turns USING (team) WHERE state = 'queued' ORDER BY place, turn, number
"""
"""The queued jobs in the order in which they start: teams take turns, each with its oldest job.

A team's running jobs hold its first places. Of equals, the one whose turn was longest ago is first.
"""


class Quota(NamedTuple):
    """The caps that hold for one team's submission."""

    team: str
    queue: int
    daily: int | None = None
    scope: str = ""
    """The task of a challenge that counts its jobs apart from all others."""


@dataclass(frozen=True)
class Store:
    """The jobs of one service. Where a method takes a `team`, the owner's sees every job."""

    database: Database

    def run_folder(self, job: str) -> Path:
        return self.database.folder / "jobs" / job / "run"

    def add(
        self, order: Order, upload: Upload | None, key: str | None, quota: Quota
    ) -> tuple[JobStatus, bool]:
        """Queue a job unless it is a retry. Return it, and whether it is new."""
        fields, team = order.model_dump(mode="json", exclude_defaults=True), quota.team
        file = upload and (upload.name, hashlib.sha256(upload.content).hexdigest())
        content, now = fingerprint([fields, file]), time.time()
        with self.database.writing() as db:
            earlier = _earlier(db, team, content, key)
            job = earlier or secrets.token_hex(8)
            if not earlier:
                _require_room(db, quota)
                db.execute(
                    'INSERT INTO jobs (id, team, content, "order", file, created) '
                    "VALUES (?, ?, ?, ?, ?, ?)",
                    (job, team, content, json.dumps(fields), upload and upload.name, now),
                )
                db.execute("DELETE FROM attempts WHERE created < ?", (now - _DAY,))
                db.execute(
                    "INSERT INTO attempts VALUES (?, ?, ?, ?)", (job, team, quota.scope, now)
                )
                if upload:
                    db.execute("INSERT INTO uploads VALUES (?, ?)", (job, upload.content))
            if key:
                db.execute("INSERT OR IGNORE INTO keys VALUES (?, ?, ?)", (team, key, job))
        return self.job(job), not earlier

    def require_room(self, key: str | None, quota: Quota) -> None:
        """Refuse a job that has no room, before its upload is read. A retry needs no room."""
        with self.database.reading() as db:
            retry = "SELECT 1 FROM keys WHERE team = ? AND key = ?"
            if not db.execute(retry, (quota.team, key)).fetchone():
                _require_room(db, quota)

    def left_today(self, quota: Quota) -> int | None:
        """Return how many more jobs the daily cap allows, or None if there is no cap."""
        if quota.daily is None:
            return None
        with self.database.reading() as db:
            return max(quota.daily - len(_attempts(db, quota)), 0)

    def job(self, job: str, team: str = OWNER) -> JobStatus:
        """Return a job. Another team's is refused just as one that does not exist."""
        if found := self._select(team, "id = ?", job):
            return found[0]
        raise HTTPException(404, f"There is no job {job}.")

    def state(self, job: str) -> State | None:
        """Return a job's state, or None if it was deleted."""
        rows = self.database.read("SELECT state FROM jobs WHERE id = ?", job)
        return rows[0]["state"] if rows else None

    def jobs(
        self,
        team: str = OWNER,
        states: tuple[State, ...] = (),
        limit: int = -1,
        offset: int = 0,
        before: int | None = None,
    ) -> list[JobStatus]:
        """List the jobs, the newest first. `before` is a job's number."""
        chosen = f"state IN ({', '.join('?' for _ in states)}) AND " if states else ""
        clauses = f"{chosen}number < ? ORDER BY number DESC LIMIT ? OFFSET ?"
        return self._select(team, clauses, *states, before or math.inf, limit, offset)

    def done(self) -> str:
        """Return a hash that changes whenever the set of jobs that are done does."""
        query = "SELECT group_concat(id) AS ids FROM jobs WHERE state = 'done'"
        return fingerprint(self.database.read(query))

    def upload(self, job: JobStatus) -> Upload | None:
        rows = self.database.read("SELECT bytes FROM uploads WHERE job = ?", job.id)
        return Upload(job.file, rows[0]["bytes"]) if job.file and rows else None

    def claim(self, models: bool) -> JobStatus | None:
        """Start the job whose turn it is. Without `models`, only files are considered."""
        with self.database.writing() as db:
            if not (row := db.execute(_QUEUE, (models,)).fetchone()):
                return None
            db.execute("UPDATE jobs SET state = 'running' WHERE id = ?", (row["id"],))
            db.execute(
                "REPLACE INTO turns SELECT ?, coalesce(max(turn), 0) + 1 FROM turns", (row["team"],)
            )
        return self.job(row["id"])

    def end(self, job: str, state: State, outcome: JobOutcome) -> None:
        """End a job. The first ending stands, so one cancelled as it finished stays cancelled."""
        with self.database.writing() as db:
            _end(db, job, state, outcome)

    def delete(self, job: JobStatus) -> None:
        """Remove a job that has ended, with its files. It still counts towards a daily cap."""
        if job.state in OPEN:
            raise HTTPException(409, f"Job {job.id} is {job.state}. Cancel it first.")
        # The files go first, so that a crash leaves none that no job accounts for.
        shutil.rmtree(self.run_folder(job.id).parent, ignore_errors=True)
        with self.database.writing() as db:
            db.execute("DELETE FROM jobs WHERE id = ?", (job.id,))
            db.execute("DELETE FROM keys WHERE job = ?", (job.id,))
        self.database.shrink()

    def tidy(self, job: JobStatus) -> None:
        """Remove the upload of a job that came to nothing. No worker may still be at it."""
        run, state = self.run_folder(job.id), self.state(job.id)
        if state == "done" or state in OPEN:
            return
        if state is None or job.file:  # what a model replied may have cost money, and stays
            shutil.rmtree(run.parent, ignore_errors=True)
        self.database.shrink()

    def release(self, job: str) -> None:
        """Queue a job again that was stopped through no fault of its own."""
        with self.database.writing() as db:
            db.execute(_REQUEUE, (job,))

    def crashed(self, job: str, reason: str) -> None:
        with self.database.writing() as db:
            error = f"Its worker crashed {MAX_CRASHES} times. The last time, {reason}."
            _retry(db, job, "crashes", MAX_CRASHES, error)

    def recover(self) -> None:
        """Queue the jobs that were running when the last server was killed."""
        for job in self.jobs(states=("running",)):
            with self.database.writing() as db:
                error = f"The server was killed {MAX_OUTAGES} times while this job ran."
                _retry(db, job.id, "outages", MAX_OUTAGES, error)
            self.tidy(job)

    def _select(self, team: str, clauses: str, *values: object) -> list[JobStatus]:
        if team != OWNER:
            clauses, values = f"team = ? AND {clauses}", (team, *values)
        rows = self.database.read(f"SELECT * FROM jobs WHERE {clauses}", *values)
        waiting = any(row["state"] == "queued" for row in rows)
        queue = self.database.read(_QUEUE, True) if waiting else []
        ahead = {row["id"]: place for place, row in enumerate(queue)}
        for row in rows:
            row.update(order=json.loads(row["order"]), outcome=json.loads(row["outcome"] or "null"))
            row.update(team=row["team"] or None, ahead=ahead.get(row["id"], 0))
        return [JobStatus.model_validate(row) for row in rows]


def _require_room(db: sqlite3.Connection, quota: Quota) -> None:
    # The plus makes SQLite search by state, which finds far fewer rows than the team does.
    waiting = f"SELECT count(*) FROM jobs WHERE {_OPEN} AND +team = ?"
    if db.execute(waiting, (quota.team,)).fetchone()[0] >= quota.queue:
        raise HTTPException(
            429, f"Your queue is full, at its limit of {quota.queue:,} jobs. Try later."
        )
    if quota.daily is not None and len(times := _attempts(db, quota)) >= quota.daily:
        seconds = math.ceil(times[-quota.daily] + _DAY - time.time())
        hours, minutes = divmod(math.ceil(seconds / 60), 60)
        raise HTTPException(
            429,
            f"You have reached your cap of {quota.daily:,} in 24 hours. "
            f"The next job is possible in {hours} h {minutes} min.",
            {"Retry-After": str(seconds)},
        )


def _attempts(db: sqlite3.Connection, quota: Quota) -> list[float]:
    """Return when the jobs that count towards the daily cap came, the oldest first."""
    rows = db.execute(
        "SELECT created FROM attempts WHERE team = ? AND scope = ? AND created > ? ORDER BY 1",
        (quota.team, quota.scope, time.time() - _DAY),
    )
    return [created for (created,) in rows]


def _earlier(db: sqlite3.Connection, team: str, content: str, key: str | None) -> str | None:
    """Return the id of the team's job that this submission is a retry of, if there is one."""
    keyed = "SELECT id, content FROM keys JOIN jobs ON job = id WHERE keys.team = ? AND key = ?"
    if row := db.execute(keyed, (team, key)).fetchone():
        if row["content"] != content:
            raise HTTPException(
                409, f"That key belongs to job {row['id']}, which had other content."
            )
        return str(row["id"])
    # A finished job may be out of date, so it answers only what has no other mark of a retry.
    row = db.execute(
        f"SELECT id FROM jobs WHERE content = ? AND +team = ? AND ({_OPEN} "
        "OR (? AND state = 'done' AND file IS NOT NULL AND finished > ?)) ORDER BY number DESC",
        (content, team, key is None, time.time() - RETRY_SECONDS),
    ).fetchone()
    return str(row["id"]) if row else None


def _end(db: sqlite3.Connection, job: str, state: State, outcome: JobOutcome) -> None:
    ended = db.execute(
        f"UPDATE jobs SET state = ?, outcome = ?, finished = ? WHERE id = ? AND {_OPEN}",
        (state, json.dumps(outcome.model_dump()), time.time(), job),
    )
    if ended.rowcount and state == "failed":  # a file that was refused told its sender nothing
        db.execute("DELETE FROM attempts WHERE job = ?", (job,))
    db.execute("DELETE FROM uploads WHERE job = ?", (job,))


def _retry(db: sqlite3.Connection, job: str, counter: str, most: int, error: str) -> None:
    db.execute(f"UPDATE jobs SET {counter} = {counter} + 1 WHERE id = ? AND {_OPEN}", (job,))
    db.execute(_REQUEUE, (job,))
    if db.execute(f"SELECT 1 FROM jobs WHERE id = ? AND {counter} >= ?", (job, most)).fetchone():
        _end(db, job, "failed", JobOutcome(error=error, exit_code=RunError.exit_code))
