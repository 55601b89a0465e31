"""Kills, restarts and the folder."""

import sqlite3
from contextlib import closing

import httpx2
import psutil
import pytest

from benchmarks.service import storm, until
from harness.errors import InputError
from harness.service.database import OWNER, Database
from harness.service.schema import JobOutcome, Order
from harness.service.store import MAX_CRASHES, MAX_OUTAGES, Quota, Store
from tests.service.conftest import SAMPLE, ended, make_server, post, state


@pytest.fixture(scope="module")
def lone(tmp_path_factory, bot_server):
    """A server with one worker, which the tests may kill."""
    options = "--workers", "1", "--max-queue", "5"
    with make_server(tmp_path_factory.mktemp("lone"), bot_server, *options) as started:
        yield started


def test_no_submission_is_lost_or_counted_twice_by_a_kill(lone):
    found = storm(lone, submissions=20, clients=5)
    assert (found.jobs, found.lost, found.twice, found.wrong) == (20, 0, 0, 0)


def test_a_job_resumes_after_its_worker_and_then_its_server_is_killed(lone, bot):
    def wait_for_the_held_call():
        until(lambda: len(bot.server.calls) > bot.allowed)

    start = len(bot.server.calls)
    bot.hold(after=3)
    job = post(lone, key="once", model="bot", limit=2, **SAMPLE).json()["id"]
    wait_for_the_held_call()
    bot.hold(after=3)
    lone.workers()[0].kill()
    wait_for_the_held_call()
    orphans = lone.workers()
    lone.kill()
    until(lambda: not any(o.is_running() and o.status() != psutil.STATUS_ZOMBIE for o in orphans))
    bot.release()
    lone.start()
    assert post(lone, key="once", model="bot", limit=2, **SAMPLE).json()["id"] == job
    assert {"state": "done", "crashes": 1}.items() <= ended(lone, job).items()
    turns = lone.http.get(f"/jobs/{job}/results").json()["turns"]
    assert len(bot.server.calls) - start == turns + 2  # the two that were held


def test_a_job_that_keeps_crashing_fails_and_a_full_queue_refuses(lone, bot):
    bot.hold()
    job = post(lone, key="first", model="bot", **SAMPLE).json()["id"]
    others = [post(lone, model="gold", name=name, **SAMPLE).json() for name in "abcd"]
    full = post(lone, model="gold", **SAMPLE)
    assert (full.status_code, "limit of 5 jobs" in full.text) == (429, True)
    assert post(lone, key="first", model="bot", **SAMPLE).status_code == 200
    for crashes in range(MAX_CRASHES):
        expected = {"state": "running", "crashes": crashes}.items()
        until(lambda expected=expected: expected <= state(lone, job).items())
        lone.workers()[0].kill()
    assert "crashed 3 times. The last time, it was ended by signal 9" in str(ended(lone, job))
    assert [ended(lone, other["id"])["state"] for other in others] == ["done"] * 4


def test_a_worker_that_dies_idle_costs_the_next_job_nothing(lone):
    (worker,) = lone.workers()
    worker.kill()
    until(lambda: worker.status() == psutil.STATUS_ZOMBIE and worker.num_threads() == 1)
    job, _ = lone.evaluate(model="gold", **SAMPLE)
    assert (job.state, job.crashes) == ("done", 0)


def test_a_second_server_is_refused(lone, cli, monkeypatch):
    busy_port = cli(f"serve --port {lone.port}")
    assert (busy_port.code, "Cannot listen" in busy_port.err) == (2, True)
    monkeypatch.setenv("HARNESS_HOME", str(lone.folder))
    same_folder = cli("serve --port 0")
    assert (same_folder.code, "Another process" in same_folder.err) == (2, True)


def test_a_worker_is_kept_after_text_and_replaced_after_a_model(tmp_path, bot, tiny_model):
    config = f'[models]\ntiny = "{tiny_model}"\n'
    with make_server(
        tmp_path, bot, "--workers", "1", config=config, models="gold,bot,tiny"
    ) as server:
        before = server.workers()
        assert server.evaluate(model="gold", **SAMPLE)[0].state == "done"
        assert server.workers() == before
        _, results = server.evaluate(model="tiny", limit=1, max_new_tokens=2, **SAMPLE)
        assert results.model == "tiny"
        until(lambda: not before[0].is_running())
        assert tiny_model.name not in server.http.get("/leaderboard").text


def test_a_generated_token_is_printed_once_and_outlasts_a_restart(tmp_path, bot):
    with make_server(tmp_path, bot, "--workers", "1", HARNESS_TOKEN="") as server:
        assert server.url.startswith("http://127.0.0.1:")
        token = server.printed[0].partition("HARNESS_TOKEN=")[2]
        server.kill()
        server.start()
        assert len(server.printed) == 1
        answer = httpx2.get(f"{server.url}/jobs", headers={"Authorization": f"Bearer {token}"})
        assert (answer.status_code, server.http.get("/jobs").status_code) == (200, 401)
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    assert not any(token.encode() in path.read_bytes() for path in files)


def test_a_job_that_outlives_too_many_servers_fails_for_good(tmp_path):
    with closing(Database(tmp_path)) as database:
        store = Store(database)
        job, _ = store.add(Order(task="custom", model="gold"), None, None, Quota(OWNER, 1))
        for _ in range(MAX_OUTAGES):
            assert store.claim(models=True).id == job.id
            store.recover()
        store.end(job.id, "done", JobOutcome())
        assert (
            store.job(job.id).outcome.error == "The server was killed 10 times while this job ran."
        )


def test_a_later_or_damaged_database_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "jobs.sqlite3")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(InputError, match="has format 3, and this release reads up to format 2"):
        Database(tmp_path)
    (tmp_path / "jobs.sqlite3").write_text("no database" * 100)
    with pytest.raises(InputError, match="Cannot use"):
        Database(tmp_path)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[service]\nmodel = 'gold'", "Did you mean models"),
        ("[service]\nmodels = ['/some/folder']", "is not an alias"),
        ("[service.tasks.custon]", "Did you mean custom"),
        ("[service.tasks.custom]\ndata = 'absent.jsonl'", "absent.jsonl does not exist"),
    ],
)
def test_a_bad_setting_stops_the_start(cli, tmp_path, config, message):
    (tmp_path / "harness.toml").write_text(config)
    outcome = cli("serve --port 0")
    assert (outcome.code, message in outcome.err) == (2, True)
