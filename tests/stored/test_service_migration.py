"""The service's database of format 1, as today's code migrates it."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

import harness
from benchmarks.service import Server
from harness.errors import InputError
from harness.service import database
from harness.service.database import FORMAT, OWNER, Database, stored_format
from harness.service.store import Quota, Store
from harness.util.lock import hold

SERVICE = Path("service")


def rows(folder, table):
    with closing(sqlite3.connect(folder / "jobs.sqlite3")) as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(f"SELECT * FROM {table}")]


@pytest.mark.parametrize("folder", [SERVICE, "hidden" / SERVICE], ids=["open", "hidden"])
def test_every_row_is_kept_and_belongs_to_the_owner(folder):
    before = {table: rows(folder, table) for table in ("jobs", "keys", "uploads", "settings")}
    assert stored_format(folder) == 1
    Database(folder).close()
    assert stored_format(folder) == FORMAT == 2
    for table, stored in before.items():
        added = {"team": OWNER} if table in ("jobs", "keys") else {}
        assert rows(folder, table) == [row | added for row in stored]


def test_the_jobs_of_the_last_day_still_count_towards_the_owners_cap(monkeypatch):
    (job,) = rows("hidden" / SERVICE, "jobs")
    monkeypatch.setattr("harness.service.store.time.time", lambda: job["created"] + 60)
    with closing(Database("hidden" / SERVICE)) as migrated:
        left = [Store(migrated).left_today(Quota(team, 9, daily=5)) for team in (OWNER, "larks")]
    assert left == [4, 5]


def test_a_migration_that_fails_midway_changes_nothing(monkeypatch):
    first, second = database._MIGRATIONS
    before = rows(SERVICE, "jobs"), rows(SERVICE, "keys")
    monkeypatch.setattr(database, "_MIGRATIONS", (first, f"{second}; no statement"))
    with pytest.raises(InputError, match="Cannot use"):
        Database(SERVICE)
    assert (stored_format(SERVICE), rows(SERVICE, "jobs"), rows(SERVICE, "keys")) == (1, *before)


def test_no_token_is_added_under_a_server_of_format_1(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HARNESS_HOME", str(tmp_path))
    with hold(SERVICE):
        assert "older server" in cli("token add larks").err
    assert stored_format(SERVICE) == 1


def test_old_jobs_are_the_owners_and_have_todays_drift(api, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HARNESS_HOME", str(tmp_path))
    team = {"Authorization": f"Bearer {cli('token add larks').out.strip()}"}
    job = json.loads(Path("printed/jobs.json").read_text())[-1]["id"]
    fresh = harness.score("custom", "steady.jsonl", data="chats.jsonl", metrics="f1", out="fresh")
    with Server(tmp_path, "--workers", "1") as server:
        served = server.http.get(f"/jobs/{job}/results").json()["metrics"]["f1"]["drift"]
        assert httpx2.get(f"{server.url}/jobs", headers=team).json() == []
        assert httpx2.get(f"{server.url}/jobs/{job}", headers=team).status_code == 404
    stored = json.loads((SERVICE / "jobs" / job / "run" / "results.json").read_text())
    assert served["value"] == pytest.approx(fresh.results.metrics["f1"].drift.value)
    assert served["value"] != pytest.approx(stored["metrics"]["f1"]["drift"]["value"])
