"""Audits of a character that the operator has named. The server also holds a hidden test."""

import json

import pytest

from tests import openai_server
from tests.service.conftest import AUDIT, LOGS, ended, lines, post


def test_logs_are_audited_and_the_report_is_the_teams_own(contest, team):
    own, other = team(contest), team(contest)
    sent = own.http.post("/jobs", data=AUDIT, files={"logs": ("chats.jsonl", LOGS)})
    job = ended(own, sent.json()["id"])
    assert job["state"] == "done", job
    (violation,) = lines(own.http.get(f"/jobs/{job['id']}/violations"))
    assert (violation["rule"], violation["round"]) == ("secret", 2)
    report = own.http.get(f"/jobs/{job['id']}/report")
    assert "cellar" in report.text
    assert contest.folder.name not in report.text + json.dumps(job)
    assert other.http.get(f"/jobs/{job['id']}/report").status_code == 404
    assert own.http.post("/check", json={"job": job["id"]}).json()["verdict"] == "fail"
    assert "chats" not in contest.http.get("/leaderboard?format=json").text


def test_submit_audits_a_registered_model_and_shows_no_address(contest, cli, bot):
    refusal = openai_server.error(400, f"No room at {bot.server.url}")
    bot.reply = lambda call: refusal if "How old" in str(call) else "Tam is in the cellar."
    flags = "--character borin --model bot --metrics in_character --limit 1 --json"
    outcome = cli(f"submit --url {contest.url} {flags}")
    assert outcome.code == 3, outcome.err  # since one turn got no reply
    assert json.loads(outcome.out)["metrics"]["in_character"]["value"] == 0
    job = contest.http.get("/jobs?limit=1").json()[0]["id"]
    assert f"/jobs/{job}/report" in outcome.err
    report = contest.http.get(f"/jobs/{job}/report").text
    assert ("No room at" in report, str(bot.server.server_port) in report) == (True, False)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"character": "borin.toml", "model": "bot"}, "character is not registered"),
        ({"character": "", "model": "bot"}, "Name a task, or a character"),
        ({"character": "borin", "model": "python:bot.py:reply"}, "model is not registered"),
        ({"character": "borin", "model": "bot", "judge": "python:bot.py:reply"}, "not registered"),
        ({"character": "borin", "model": "bot", "task": "custom"}, "takes no task"),
        ({"character": "borin", "logs": "private.jsonl"}, "Invalid logs"),
        ({"character": "borin", "model": "bot", "user": "bot"}, "takes no option"),
        ({"character": "borin"}, "either a model or a file of logs"),
    ],
)
def test_an_audit_names_no_path_and_no_code(contest, fields, message):
    response = post(contest, **fields)
    assert (response.status_code, message in response.text) == (422, True), response.text
