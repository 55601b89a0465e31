"""Jobs as a team sees them, through `harness submit` and REST."""

import subprocess
import sys

import pytest

import harness
from benchmarks.service import status_seconds, until
from harness.service import client
from tests import openai_server
from tests.service.conftest import API_KEY, SAMPLE, ended, lines, post, state

FLAGS = "--task personachat --sample --metrics f1,bleu1"


@pytest.mark.parametrize("form", ["", "--json"])
def test_submit_prints_what_score_and_run_print(server, cli, replies, form):
    for verb, source in (("score", ["--predictions", replies(1)]), ("run", ["--model", "gold"])):
        local = cli(f"{verb} {FLAGS} --limit 5 {form}", *source)
        remote = cli(f"submit --url {server.url} {FLAGS} --limit 5 {form}", *source)
        assert (remote.code, remote.out) == (0, local.out), remote.err


def test_submit_needs_no_extra_and_serve_names_it(server):
    script = (
        "import sys; sys.modules.update(fastapi=None, starlette=None, uvicorn=None)\n"
        "from harness.cli.main import main; main()"
    )

    def run(command):
        arguments = [sys.executable, "-c", script, *command.split()]
        return subprocess.run(arguments, capture_output=True, text=True)

    assert "100.00" in run(f"submit --url {server.url} {FLAGS} --model gold").stdout
    refused = run("serve")
    assert refused.returncode == 2
    assert "pip install 'dialogue-harness[service]'" in refused.stderr


def test_a_bad_file_fails_as_it_does_locally(server, cli, tmp_path):
    (tmp_path / "my replies.csv").write_text("dialogue_id,response\nnobody,hello\n")
    local = cli(f"score {FLAGS} --predictions", "my replies.csv")
    remote = cli(f"submit --url {server.url} {FLAGS} --predictions", "my replies.csv")
    assert remote.code == local.code == 2
    assert remote.err.endswith(local.err)


def test_submit_names_what_is_wrong_with_its_own_set_up(server, cli, monkeypatch):
    def refusal(url, source="--model gold"):
        outcome = cli(f"submit --url {url} {FLAGS} {source}")
        assert outcome.code == 2
        return outcome.err

    assert "either --model or --predictions" in refusal(server.url, "")
    assert "Cannot read absent.txt" in refusal(server.url, "--predictions absent.txt")
    assert "--url must be" in refusal("localhost")
    with openai_server.Server() as gone:
        pass
    monkeypatch.setattr(client, "SECONDS_TO_REACH", 0.1)
    assert "No answer from" in refusal(gone.url)
    monkeypatch.setenv("HARNESS_TOKEN", "wrong")
    assert "refused the token" in refusal(server.url)
    monkeypatch.delenv("HARNESS_TOKEN")
    assert "Set HARNESS_TOKEN" in refusal(server.url)


def test_prompts_lead_to_results_and_samples(server):
    prompts = lines(server.http.get("/tasks/topdial/prompts?sample=true&limit=2"))
    rows = "".join(f"{p['dialogue_id']},{p['round']},see /a/b/c\n" for p in prompts[::-1])
    file = "../../x.CSV", "dialogue_id,round,response\n" + rows
    job = post(server, file, task="topdial", sample=True, limit=2, metrics="f1").json()["id"]
    assert ended(server, job)["file"] == "x.CSV"
    assert server.http.get(f"/jobs/{job}/results").json()["model"] == "x"
    samples = lines(server.http.get(f"/jobs/{job}/samples"))
    assert [(s["dialogue_id"], s["round"], s["response"]) for s in samples] == [
        (p["dialogue_id"], p["round"], "see /a/b/c") for p in prompts
    ]
    assert not list(server.folder.parent.rglob("x.CSV"))


def test_compare_and_check_equal_the_commands(server, replies):
    jobs = [server.evaluate(replies(2), **SAMPLE)[0], server.evaluate(model="gold", **SAMPLE)[0]]
    runs = [harness.score(predictions=replies(2), **SAMPLE), harness.run(model="gold", **SAMPLE)]
    compared = server.http.post("/compare", json={"a": jobs[0].id, "b": jobs[1].id})
    assert compared.json() == harness.compare(*runs).model_dump(mode="json")
    request = {"job": jobs[0].id, "baseline": jobs[1].id, "floor": {"f1": 0.01}}
    checked = server.http.post("/check", json=request).json()
    assert checked == harness.check(*runs, floor="f1=0.01").model_dump(mode="json")
    assert checked["verdict"] == "fail"


def test_a_retry_is_not_a_second_job(server, replies):
    file = "a.txt", replies(3).read_text()
    first = post(server, file, "k1", **SAMPLE)
    job = ended(server, first.json()["id"])["id"]
    again = [post(server, file, "k1", **SAMPLE), post(server, file, **SAMPLE)]
    assert first.status_code == 202
    assert [(r.status_code, r.json()["id"]) for r in again] == [(200, job)] * 2
    assert post(server, ("a.txt", "other"), "k1", **SAMPLE).status_code == 409

    # A new key asks for a new job, and the board still has the run once.
    assert ended(server, post(server, file, "k2", **SAMPLE).json()["id"])["id"] != job
    board = server.http.get("/leaderboard?format=json").json()
    names = [row["name"] for table in board["tables"] for row in table["rows"]]
    assert [name for name in names if name.split()[0] == "a"] == ["a"]


def test_progress_and_cancel_while_files_pass_a_model_by(server, bot, replies):
    bot.hold()
    running, queued = (post(server, model="bot", name=n, **SAMPLE).json()["id"] for n in "xy")
    stage = until(lambda: state(server, running)["progress"])
    assert (stage["label"], stage["done"]) == ("Replies", 0)
    assert len(status_seconds(server, running, calls=20)) == 20
    assert post(server, key="new", model="bot", name="x", **SAMPLE).json()["id"] == running
    assert server.http.get(f"/jobs/{running}/results").status_code == 409
    passing, _ = server.evaluate(replies(4), **SAMPLE)
    assert (passing.state, state(server, queued)["state"]) == ("done", "queued")

    before = set(server.workers())
    for job in (queued, running, running):
        assert server.http.post(f"/jobs/{job}/cancel").json()["state"] == "cancelled"
    until(lambda: before - set(server.workers()))
    assert server.http.post(f"/jobs/{passing.id}/cancel").status_code == 409


def test_a_registered_judge_rates_and_its_failure_shows_no_secret(server, bot, cli):
    command = f"submit --url {server.url} {FLAGS} --limit 1 --model gold --judge bot --json"
    assert cli(command).json["metrics"]["judge"]["value"] == 8
    bot.reply = openai_server.error(401, f"Bad key {API_KEY} at {bot.server.url}")
    failed = cli(command)
    assert failed.code == 2, failed.err
    everything = failed.err + server.http.get("/jobs").text + server.http.get("/leaderboard").text
    for secret in (API_KEY, str(bot.server.server_port) + "/", f":{bot.server.server_port}"):
        assert secret not in everything
    assert server.folder.name not in everything


def test_an_incomplete_run_prints_its_results_and_exits_3(server, bot, cli):
    bot.reply = "I would rather not say."
    outcome = cli(f"submit --url {server.url} {FLAGS} --limit 1 --model gold --judge bot")
    assert (outcome.code, "100.00" in outcome.out) == (3, True)
    assert "The run is incomplete: judge" in outcome.err


def test_neither_results_nor_the_board_show_how_a_model_is_reached(server, bot):
    bot.reply = openai_server.completion("hello", model="/srv/weights/bot-7b")
    _, results = server.evaluate(model="bot", name="twin", limit=1, **SAMPLE)
    server.evaluate(model="gold", name="twin", limit=1, **SAMPLE)
    assert results.usage["model"].served == ["bot-7b"]
    board = server.http.get("/leaderboard?format=json").json()
    rows = [row for table in board["tables"] for row in table["rows"] if "twin" in row["name"]]
    assert len(rows) == 2
    assert "openai:" not in str(rows)
    assert all(row["command"].startswith("harness submit --url URL --task") for row in rows)
