"""Named tokens: what each may see and do, their caps, and their turns in the queue."""

from contextlib import closing

import httpx2
import pytest

from benchmarks.service import TOKEN, until
from harness.service.accounts import Accounts, Team
from harness.service.database import Database
from harness.service.middleware import PROOF
from harness.service.schema import JobOutcome, Order
from harness.service.store import Quota, Store
from tests.service.conftest import SAMPLE, ended, post, state


@pytest.fixture
def token_command(server, cli, monkeypatch):
    monkeypatch.setenv("HARNESS_HOME", str(server.folder))
    return lambda words, *more: cli(f"token {words}", *more)


def test_tokens_are_added_listed_and_revoked_on_a_running_server(server, token_command):
    def status(token):
        return httpx2.get(f"{server.url}/jobs", headers={"Authorization": f"Bearer {token}"})

    added = token_command("add --max-daily 7", "Night Owls")
    (token,) = added.out.splitlines()
    assert status(token).status_code == 200
    assert "has a token already" in token_command("add", "night owls").err
    listed = {team["name"]: team for team in token_command("list --json").json}
    assert (listed["Night Owls"]["max_daily"], listed["Night Owls"]["revoked"]) == (7, False)
    assert token not in token_command("list").out

    assert token_command("revoke", "Night Owls").code == 0
    assert status(token).status_code == 401
    assert "revoked" in token_command("list").out
    again = token_command("add", "Night Owls").out.strip()
    assert (status(again).status_code, status(token).status_code) == (200, 401)
    stored = b"".join(p.read_bytes() for p in (server.folder / "service").glob("jobs.sqlite3*"))
    assert not any(secret.encode() in stored for secret in (token, again, TOKEN))


@pytest.mark.parametrize("name", ["", "Owner", " a", "a/b", "<b>", "a\nb", "x" * 41])
def test_a_bad_name_gets_no_token(token_command, name):
    outcome = token_command("add", name)
    assert (outcome.code, outcome.out) == (2, "")


def test_token_commands_name_a_wrong_team_or_folder(token_command, monkeypatch, tmp_path):
    token_command("add larks")
    assert "Did you mean larks" in token_command("revoke lark").err
    monkeypatch.setenv("HARNESS_HOME", str(tmp_path))
    assert "There is no service in" in token_command("list").err
    assert not (tmp_path / "service").exists()


def test_every_route_with_each_kind_of_token(server, team, replies):
    own, other, gone = team(server), team(server), team(server)
    gone.revoke()
    job = ended(own, post(own, ("a.txt", replies(11).read_text()), **SAMPLE).json()["id"])["id"]
    of_a_job = {
        "GET /jobs/{job}": 200,
        "GET /jobs/{job}/results": 200,
        "GET /jobs/{job}/summary": 200,
        "GET /jobs/{job}/samples": 200,
        "GET /jobs/{job}/violations": 200,
        "GET /jobs/{job}/report": 404,  # it is not an audit
        "POST /jobs/{job}/cancel": 409,
        "POST /compare": 200,
        "POST /check": 200,
    }
    for_all = {
        "GET /service": 200,
        "GET /tasks/{task}/prompts": 200,
        "GET /jobs": 200,
        "POST /jobs": 202,
        "GET /leaderboard": 200,
        "POST /session": 200,
        "DELETE /session": 204,
    }
    bodies = {
        "POST /compare": {"json": {"a": job, "b": job}},
        "POST /check": {"json": {"job": job, "baseline": job}},
        "POST /jobs": {"data": {"model": "gold", "limit": 1, **SAMPLE}},
        "GET /tasks/{task}/prompts": {"params": {"sample": True}},
    }
    paths = server.http.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert routes == {*of_a_job, *for_all, "DELETE /jobs/{job}"}

    def answers(http, routes):
        def ask(route):
            method, path = route.format(job=job, task="personachat").split()
            return http.request(method, path, **bodies.get(route, {})).status_code

        return {route: ask(route) for route in routes}

    with httpx2.Client(base_url=server.url) as nobody:
        for http in (nobody, gone.http):
            assert answers(http, routes) == dict.fromkeys(routes, 401)
    foreign = dict.fromkeys([*of_a_job, "DELETE /jobs/{job}"], 404) | for_all
    assert answers(other.http, foreign) == foreign
    for http in (own.http, server.http):
        assert answers(http, of_a_job | for_all) == of_a_job | for_all

    assert {found["team"] for found in other.http.get("/jobs").json()} == {other.name}
    assert {own.name, other.name, None} <= {j["team"] for j in server.http.get("/jobs").json()}
    assert own.http.delete(f"/jobs/{job}").status_code == 204


def test_teams_share_no_key_no_retry_and_no_reply(server, team, replies):
    teams, text = [team(server), team(server)], replies(12).read_text()
    jobs = [post(one, ("same.txt", text), "key", limit=3, **SAMPLE).json()["id"] for one in teams]
    assert len({ended(server, job)["id"] for job in jobs}) == 2
    board = teams[0].http.get("/leaderboard?format=json").json()
    shown = [row["team"] for table in board["tables"] for row in table["rows"]]
    assert [shown.count(one.name) for one in teams] == [1, 1]
    assert text.splitlines()[0] not in teams[0].http.get("/leaderboard").text


def test_a_team_cancels_only_its_own_and_fills_only_its_own_queue(server, team, bot):
    full, other = team(server, max_queue=2), team(server)
    bot.hold()
    jobs = [post(full, model="bot", name=name, **SAMPLE).json()["id"] for name in "ab"]
    assert post(full, model="bot", name="c", **SAMPLE).status_code == 429
    until(lambda: state(server, jobs[0])["state"] == "running")
    late = post(other, model="gold", limit=1, **SAMPLE).json()
    assert (late["ahead"], state(full, jobs[1])["ahead"]) == (0, 1)
    assert other.http.post(f"/jobs/{jobs[0]}/cancel").status_code == 404
    assert full.http.delete(f"/jobs/{jobs[0]}").status_code == 409
    assert full.http.post(f"/jobs/{jobs[0]}/cancel").json()["state"] == "cancelled"
    assert ended(other, late["id"])["state"] == "done"
    assert server.http.post(f"/jobs/{jobs[1]}/cancel").json()["state"] == "cancelled"


@pytest.mark.parametrize("workers", [1, 2])
def test_teams_take_turns_however_many_jobs_one_has_queued(tmp_path, workers):
    with closing(Database(tmp_path)) as database:
        store = Store(database)
        for name in ["a1", "a2", "a3", "a4", "a5", "b1", "b2", "c1"]:
            store.add(Order(task="custom", model="gold", name=name), None, None, Quota(name[0], 9))
        foretold = [job.order["name"] for job in sorted(store.jobs(), key=lambda job: job.ahead)]
        started = []
        while job := store.claim(models=True):
            started.append(job)
            if len(started) >= workers:
                store.end(started[-workers].id, "done", JobOutcome())
    names = [job.order["name"] for job in started]
    assert names == foretold == ["a1", "b1", "c1", "a2", "b2", "a3", "a4", "a5"]


def test_a_login_reads_with_its_cookie_and_acts_only_with_its_proof(server, team):
    own = team(server)
    answer = own.http.post("/session")
    assert {"HttpOnly", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))
    proof, order = {PROOF: answer.json()["proof"]}, {"model": "gold", "limit": 2, **SAMPLE}
    with httpx2.Client(base_url=server.url, cookies=answer.cookies) as browser:
        assert browser.get("/service").json()["team"] == own.name
        for headers in ({}, {PROOF: ""}, {PROOF: "guess"}):
            assert browser.post("/jobs", data=order, headers=headers).status_code == 401
        assert browser.post("/jobs", data=order, headers=proof).json()["team"] == own.name
        assert browser.post("/session", headers=proof).status_code == 403
        own.revoke()
        assert browser.get("/jobs", headers=proof).status_code == 401
    assert httpx2.get(f"{server.url}/jobs", headers=proof).status_code == 401


def test_a_login_ends_with_a_logout_its_time_or_a_new_owners_token(tmp_path, monkeypatch):
    with closing(Database(tmp_path)) as database:
        accounts = Accounts(database)
        token = accounts.add(Team("larks"))
        left, kept, owners = accounts.log_in(token), accounts.log_in(token), accounts.log_in("old")
        accounts.log_out(left.cookie)
        found = [accounts.by_login(*login) for login in (left, kept, owners)]
        assert found == [None, Team("larks"), None]
        monkeypatch.setattr("harness.service.accounts.LOGIN_SECONDS", -1)
        assert accounts.by_login(*accounts.log_in(token)) is None
