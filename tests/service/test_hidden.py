"""A hidden test. Each reference is one word that occurs nowhere else."""

import json
import re
import shutil

import httpx2
import pytest

from tests import openai_server
from tests.service.conftest import (
    DIALOGUES,
    ROUNDS,
    answers,
    ended,
    install,
    lines,
    make_server,
    post,
    write_private_dialogues,
)

DAILY = 12
TELLING = """
from harness.metric import Measure, Measurement, Metric
from harness.metric.tally import Tally
from harness.metric.violation import RuleLimit, Violation

def compute(cases):
    first, secret = cases[0].round, cases[0].round.reference
    found = Violation(
        dialogue_id=first.dialogue.id, round=first.number, rule=secret, found_by="exact",
        quote=secret, reason=secret,
    )
    return Measurement(
        Tally.of((n % 2, 1) for n in range(len(cases))), violations=[found], notes=[secret],
        qualifier=secret, details={"first": secret}, rules={secret: RuleLimit()},
    )

TELLING = Metric("Quotes the data", lambda job, options: Measure("telling", compute))
"""
"""A metric that quotes a reference wherever it can."""


@pytest.fixture(scope="module")
def hidden(tmp_path_factory, bot_server):
    folder = tmp_path_factory.mktemp("hidden")
    write_private_dialogues(folder)
    config = (
        f"[service]\nhidden_test = true\npublic_leaderboard = true\nmax_daily = {DAILY}\n"
        "[service.tasks.custom]\ndata = 'private.jsonl'\nmetrics = 'f1,dist1'\n"
    )
    site = install(folder, "harness.metrics", "telling", "TELLING", TELLING)
    with make_server(
        folder, bot_server, "--workers", "1", config=config, PYTHONPATH=site
    ) as started:
        yield started


@pytest.fixture(scope="module")
def asked(hidden):
    prompts = lines(hidden.http.get("/tasks/custom/prompts"))
    return [(prompt["dialogue_id"], prompt["round"]) for prompt in prompts]


def finish(hidden, file=None, **fields):
    return ended(hidden, post(hidden, file, task="custom", **fields).json()["id"])


def test_prompts_have_one_round_of_each_dialogue_and_nothing_after_it(hidden, asked):
    assert [dialogue for dialogue, _ in asked] == [str(d) for d in range(DIALOGUES)]
    assert {round_ for _, round_ in asked} == {1, 2, 3, 4}
    shown = set(re.findall(r"secret\w+", hidden.http.get("/tasks/custom/prompts").text))
    assert shown == {f"secret{d}x{earlier}z" for d, r in asked for earlier in range(1, r)}


def test_every_answer_holds_totals_only(hidden, asked):
    a, b = finish(hidden, answers(asked, 10))["id"], finish(hidden, model="gold")["id"]
    results = hidden.http.get(f"/jobs/{a}/results")
    assert (results.json()["turns"], results.json()["metrics"]["f1"]["value"]) == (30, 0.3333)
    assert hidden.http.get(f"/jobs/{b}/samples").status_code == 403
    responses = [
        results,
        hidden.http.get("/jobs"),
        hidden.http.post("/compare", json={"a": a, "b": b, "turns": 30}),
        hidden.http.post("/check", json={"job": a, "baseline": b}),
        *(hidden.http.get(f"/leaderboard?format={f}") for f in ("html", "json", "csv", "md")),
        httpx2.get(f"{hidden.url}/leaderboard"),
    ]
    for response in responses:
        assert response.status_code == 200, response.text
        assert not re.search(r"secret\d|ask\d|\.33333|\.66666", response.text)
        assert not re.search(r'"(by_round|changed|parts|rounds)": ?[\[{]\s*[^\]}\s]', response.text)
    assert httpx2.get(f"{hidden.url}/jobs").status_code == 401

    def floor(value):
        request = {"job": a, "baseline": a, "floor": {"f1": value}}
        return hidden.http.post("/check", json=request).json()["verdict"]

    assert floor(0.33333) == floor(0.33334) != floor(0.3334)
    close = hidden.http.post("/check", json={"job": a, "baseline": a, "floor": {"f1": 0.3333}})
    assert "33.333" not in close.text
    for route, request in [
        ("/compare", {"a": a, "b": b, "metrics": ["succ.Movie"]}),
        ("/check", {"job": a, "baseline": b, "metrics": ["succ.Movie"]}),
        ("/check", {"job": a, "baseline": b, "floor": {"succ.Movie": 0.5}}),
    ]:
        assert "totals only" in hidden.http.post(route, json=request).json()["detail"]


def test_no_remark_or_violation_of_a_metric_quotes_the_data(hidden, asked):
    a, b = (finish(hidden, answers(asked, n), metrics="f1,telling")["id"] for n in (11, 12))
    assert "secret0x" in (hidden.folder / "server.log").read_text()
    responses = [
        *(hidden.http.get(f"/jobs/{a}{route}") for route in ("", "/results", "/summary")),
        hidden.http.post("/compare", json={"a": a, "b": b}),
        hidden.http.post("/check", json={"job": a}),
        hidden.http.post("/check", json={"job": a, "baseline": b}),
        *(hidden.http.get(f"/leaderboard?format={f}") for f in ("html", "json", "csv", "md")),
    ]
    for response in responses:
        assert response.status_code == 200, response.text
        assert not re.search(r"secret\d", response.text), response.url
    for route in ("violations", "report"):
        assert hidden.http.get(f"/jobs/{a}/{route}").status_code == 403
    for job in (a, b):
        hidden.http.delete(f"/jobs/{job}")


def test_no_choice_of_metrics_changes_the_ranking(hidden, asked, team):
    assert (
        "organiser has fixed"
        in post(team(hidden), answers(asked, 1), task="custom", metrics="dist1").text
    )
    finish(hidden, answers(asked, 10))
    finish(hidden, answers(asked, 13), metrics="dist1")  # which the owner may
    assert hidden.http.get("/leaderboard?format=json").json()["tables"][0]["ranked_by"] == "f1"


def test_the_board_ranks_without_curves_or_transcripts(hidden, asked, page):
    finish(hidden, answers(asked, 10))
    page.goto(f"{hidden.url}/leaderboard")
    assert page.locator("h3").all_inner_texts() == ["Ranking", "Provenance"]
    assert "33.33" in page.inner_text("main")
    assert "Stand-in" not in page.inner_text("main")


def test_submit_prints_the_totals(hidden, asked, cli, tmp_path):
    (tmp_path / "mine.txt").write_text("\n".join(f"secret{d}x{r}z" for d, r in asked))
    outcome = cli(f"submit --url {hidden.url} --task custom --predictions mine.txt")
    assert (outcome.code, "100.00" in outcome.out, "Round" in outcome.out) == (0, True, False)


def test_errors_neither_quote_nor_confirm_a_reference(hidden, asked, bot):
    (dialogue, round_), header = asked[0], "dialogue_id,round,response,reference,query\n"
    rows = [f"{round_},hi,guess,", f"{round_},hi,secret0x{round_}z,", f"{round_},hi,,guess"]
    rows += [f"{round_ % ROUNDS + 1},hi,,guess"]
    jobs = [finish(hidden, ("a.csv", f"{header}{dialogue},{row}\n")) for row in rows]
    errors = [job["outcome"]["error"] for job in jobs]
    assert errors[0] == errors[1] == "a.csv, line 2: a hidden test takes no reference column."
    assert f"is 'ask0x{round_}'" in errors[2]
    assert "the data has no dialogue '0', round" in errors[3]
    bot.reply = openai_server.error(400, "Cannot take secret0x1z")
    jobs.append(finish(hidden, model="bot"))
    assert not re.search(r"secret\d", json.dumps(jobs))


def test_nothing_singles_out_dialogues_or_neighbouring_rounds(hidden):
    assert "takes no limit" in post(hidden, task="custom", model="gold", limit=1).text
    assert hidden.http.get("/tasks/custom/prompts?limit=1").status_code == 422
    job, _ = hidden.evaluate(task="topdial", sample=True, model="gold", metrics="succ")
    assert "neighbouring rounds" in job.outcome.error


def test_a_day_has_only_so_many_jobs(hidden, asked, team):
    statuses = [
        post(hidden, answers(asked, n), task="custom").status_code for n in range(DAILY + 1)
    ]
    assert (statuses[0], statuses[-1]) == (202, 429)
    assert post(team(hidden), answers(asked, 1), task="custom").status_code == 202


def test_the_folder_cannot_be_served_openly(hidden, cli, tmp_path):
    (tmp_path / "service").mkdir()
    for file in (hidden.folder / "service").glob("jobs.sqlite3*"):
        shutil.copy(file, tmp_path / "service")
    outcome = cli("serve --port 0")
    assert (outcome.code, "has served a hidden test" in outcome.err) == (2, True)
