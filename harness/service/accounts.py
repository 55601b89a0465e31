"""Teams, their tokens and their logins. Of every secret, only a hash is stored."""

import hashlib
import hmac
import re
import secrets
import time
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from harness.errors import InputError, unknown
from harness.service.database import OWNER, Database
from harness.util.record import Record

LOGIN_SECONDS = 7 * 86_400

_NAME = re.compile(r"[A-Za-z0-9](?:[\w .-]{0,38}\w)?", re.ASCII)
_MAX_LOGINS = 200
"""The most browsers that one token is logged in with. A further one ends the oldest login."""


class Team(NamedTuple):
    """Whoever sends a request. A cap that is None is the service's."""

    name: str = OWNER
    max_queue: int | None = None
    max_daily: int | None = None

    @property
    def is_owner(self) -> bool:
        return self.name == OWNER


class TeamInfo(Record):
    """One line of `harness token list`."""

    name: str
    created: datetime
    revoked: bool
    max_queue: int | None
    max_daily: int | None
    jobs: int


class Login(NamedTuple):
    """A browser's two secrets. The cookie alone can read, and acting takes the proof as well."""

    cookie: str
    proof: str


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def new_secret() -> str:
    """Return 256 random bits as one word, which no shell or option parser takes for more."""
    return secrets.token_hex(32)


@dataclass(frozen=True)
class Accounts:
    """Every call reads the database, so what another process has changed holds at once."""

    database: Database
    owner: str = ""
    """The hash of the owner's token."""

    def add(self, team: Team) -> str:
        """Return a new token for the team. One whose token was revoked gets its jobs back."""
        if not _NAME.fullmatch(team.name) or team.name.lower() == "owner":
            raise InputError(
                "A team's name has up to 40 ASCII letters and digits, with spaces, dots, hyphens "
                'or underscores between them, and is not "owner".'
            )
        token = new_secret()
        with self.database.writing() as db:
            added = db.execute(
                "INSERT INTO teams VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (name) DO UPDATE SET "
                "token = ?2, created = ?3, max_queue = coalesce(?4, max_queue), "
                "max_daily = coalesce(?5, max_daily) WHERE token IS NULL",
                (team.name, digest(token), time.time(), team.max_queue, team.max_daily),
            )
        if not added.rowcount:
            raise InputError(f"{team.name} has a token already. To replace it, revoke it first.")
        return token

    def revoke(self, name: str) -> None:
        """End a team's token, and with it every login that was made with it."""
        with self.database.writing() as db:
            found = db.execute("UPDATE teams SET token = NULL WHERE name = ?", (name,)).rowcount
        if not found:
            names = [team.name for team in self.teams()]
            raise unknown("team", name, names) if names else InputError("There is no team yet.")

    def teams(self) -> list[TeamInfo]:
        rows = self.database.read(
            "SELECT name, created, token IS NULL AS revoked, max_queue, max_daily, "
            "(SELECT count(*) FROM jobs WHERE team = teams.name) AS jobs FROM teams ORDER BY name"
        )
        return list(map(TeamInfo.model_validate, rows))

    def by_token(self, token: str) -> Team | None:
        return self._holder(digest(token)) if token else None

    def by_login(self, cookie: str, proof: str | None) -> Team | None:
        """Return the team that is logged in. A proof, where there is one, has to match too."""
        rows = self.database.read(
            "SELECT token FROM logins WHERE cookie = ? AND proof = coalesce(?, proof) "
            "AND expires > ?",
            digest(cookie),
            None if proof is None else digest(proof),
            time.time(),
        )
        return self._holder(rows[0]["token"]) if rows else None

    def log_in(self, token: str) -> Login:
        login, now = Login(new_secret(), new_secret()), time.time()
        with self.database.writing() as db:
            db.execute(
                "DELETE FROM logins WHERE expires < ? OR cookie IN "
                "(SELECT cookie FROM logins WHERE token = ? ORDER BY expires DESC LIMIT ?, -1)",
                (now, digest(token), _MAX_LOGINS - 1),
            )
            hashes = map(digest, (*login, token))
            db.execute("INSERT INTO logins VALUES (?, ?, ?, ?)", (*hashes, now + LOGIN_SECONDS))
        return login

    def log_out(self, cookie: str) -> None:
        with self.database.writing() as db:
            db.execute("DELETE FROM logins WHERE cookie = ?", (digest(cookie),))

    def _holder(self, token_hash: str) -> Team | None:
        if hmac.compare_digest(token_hash, self.owner):
            return Team()
        query = "SELECT name, max_queue, max_daily FROM teams WHERE token = ?"
        return next((Team(**row) for row in self.database.read(query, token_hash)), None)
