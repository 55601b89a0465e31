"""The service's SQLite file: its tables, their migration, and connections to it."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Lock
from typing import Any

from harness.data import config
from harness.errors import InputError

FILE = "jobs.sqlite3"
OWNER = ""
"""The team of the owner's jobs. No token can have this name."""

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DISK_FULL = "The server's disk is full or failing. Tell its operator, and try again later."

_MIGRATIONS = (
    """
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
    CREATE TABLE uploads (job TEXT PRIMARY KEY, bytes BLOB NOT NULL)
    """,
    f"""
    ALTER TABLE jobs ADD COLUMN team TEXT NOT NULL DEFAULT '{OWNER}';
    CREATE INDEX by_team ON jobs (team, number);
    ALTER TABLE keys RENAME TO shared_keys;
    CREATE TABLE keys (team TEXT, key TEXT, job TEXT NOT NULL, PRIMARY KEY (team, key));
    INSERT INTO keys SELECT '{OWNER}', key, job FROM shared_keys;
    DROP TABLE shared_keys;
    -- What counts towards a daily cap. It outlasts its job, so deleting one frees no place.
    CREATE TABLE attempts (job TEXT PRIMARY KEY, team TEXT, scope TEXT, created REAL);
    INSERT INTO attempts SELECT id, team, '', created FROM jobs WHERE state != 'failed';
    CREATE TABLE turns (team TEXT PRIMARY KEY, turn INTEGER NOT NULL);
    CREATE TABLE teams (
        name TEXT PRIMARY KEY COLLATE NOCASE,
        token TEXT UNIQUE,
        created REAL NOT NULL,
        max_queue INTEGER,
        max_daily INTEGER
    );
    CREATE TABLE logins (cookie TEXT PRIMARY KEY, proof TEXT, token TEXT, expires REAL)
    """,
)
"""The statements that lead to each format from the one before. A new file goes through all."""

FORMAT = len(_MIGRATIONS)


def service_folder() -> Path:
    """Return the folder that holds the database and the jobs' runs."""
    return (config.home() / "service").absolute()


class Database:
    """An open database in today's format. Threads may share it, and processes may each open it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._writing = folder, Lock()
        self._readers: list[sqlite3.Connection] = []  # opening one costs more than most queries
        try:
            self._writer = self._connect()
            if stored_format(folder) < FORMAT:
                self._migrate()
        except sqlite3.DatabaseError as error:
            raise _unusable(folder, error) from None

    def close(self) -> None:
        for db in (*self._readers, self._writer):
            db.close()

    def read(self, query: str, *values: object) -> list[dict[str, Any]]:
        """Return a query's rows."""
        with self.reading() as db:
            return [dict(row) for row in db.execute(query, values)]

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Lend a connection of its own, so that no read waits for a large upload to be written."""
        try:
            db = self._readers.pop()
        except IndexError:
            db = self._connect()
        try:
            yield db
        finally:
            self._readers.append(db)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction, which is on disk when the block has ended."""
        with self._writing, self._writer as db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def shrink(self) -> None:
        """Empty the write-ahead log, which keeps a copy of what was deleted."""
        with self._writing:
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def setting(self, name: str) -> str | None:
        rows = self.read("SELECT value FROM settings WHERE name = ?", name)
        return str(rows[0]["value"]) if rows else None

    def settle(self, name: str, value: str) -> str:
        """Store a setting unless it has a value already, and return the value that stands."""
        with self.writing() as db:
            db.execute("INSERT OR IGNORE INTO settings VALUES (?, ?)", (name, value))
        return str(self.setting(name))

    def _migrate(self) -> None:
        """Bring the file to today's format in one transaction, so that a crash leaves it whole."""
        # Without auto_vacuum, the file would stay as large as all uploads that ever waited at once.
        self._writer.executescript("PRAGMA auto_vacuum = FULL; VACUUM; PRAGMA journal_mode = WAL")
        with self.writing() as db:
            for migration in _MIGRATIONS[_format(db) :]:
                for statement in migration.split(";"):
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {FORMAT}")

    def _connect(self) -> sqlite3.Connection:
        file = self.folder / FILE
        db = sqlite3.connect(file, timeout=30, isolation_level=None, check_same_thread=False)
        db.row_factory = sqlite3.Row
        db.execute("PRAGMA secure_delete = ON")  # else a deleted upload lingers in free pages
        return db


def stored_format(folder: Path) -> int:
    """Return the format of the folder's database, or 0 if it has none. Refuse a later one."""
    file = folder / FILE
    if not file.exists():
        return 0
    try:
        with closing(sqlite3.connect(file, timeout=30)) as db:
            found = _format(db)
    except sqlite3.DatabaseError as error:
        raise _unusable(folder, error) from None
    if found > FORMAT:
        raise InputError(
            f"{file} has format {found}, and this release reads up to format {FORMAT}. "
            "Upgrade dialogue-harness."
        )
    return found


def storage_problem(error: BaseException | None) -> str | None:
    """Return what to tell a client, if an error means that the server's disk takes no more."""
    if isinstance(error, sqlite3.OperationalError):
        full = error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR"))
    else:
        full = isinstance(error, OSError) and error.errno in _NO_SPACE
    return _DISK_FULL if full else None


def _format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _unusable(folder: Path, error: Exception) -> InputError:
    return InputError(f"Cannot use {folder / FILE}: {error}.")
