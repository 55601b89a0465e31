"""References never reach a model, and keys never reach a file."""

from pathlib import Path

import pytest

import harness
from harness.options import DataOptions
from harness.plugins import registry
from harness.plugins.options import with_plugins
from tests.core.fakes import Echo, install
from tests.openai_server import Server

KEY = "sk-dummy-90c1d7e4b5a3"


def texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts(item)


@pytest.mark.parametrize("task", ["light_seen", "topdial", "personachat", "custom"])
def test_a_request_holds_no_later_turn_and_no_candidate(register, task):
    echo, options = install(register, Echo()), {"sample": True, "knowledge": task == "topdial"}
    harness.run(task, "echo", metrics="f1", **options)
    rounds = {
        r.key: r for r in registry.TASKS.get(task).load(with_plugins(DataOptions)(**options)).rounds
    }
    assert {request.key for request in echo.requests} == rounds.keys()
    for request in echo.requests:
        round_ = rounds[request.key]
        assert request.history == round_.dialogue.turns[: round_.position]
        shown = "\n".join(texts([request.instruction, vars(request.brief)]))
        later = [turn.text for turn in round_.dialogue.turns[round_.position :]]
        hidden = {*later, *round_.candidates} - {"", *request.brief.persona}  # a reply may quote it
        assert not [text for text in hidden if text in shown]


def test_a_constant_ranking_head_never_hits(register):
    echo = install(register, Echo())
    echo.rank = lambda questions: enumerate([0.5] * len(q.continuations) for q in questions)
    run = harness.run("personachat", "echo", sample=True, metrics="hits@1")
    assert run.results.metrics["hits@1"].value == 0


@pytest.mark.parametrize("place", ["http://u:{key}@{host}/v1", "http://{host}/{key}/v1?key={key}"])
def test_a_key_is_in_no_page_report_or_baseline(cli, monkeypatch, place):
    def answer(call):
        return "8" if "whole number" in call.text else f"Tie{'.' * (call.body['model'] == 'b')}"

    monkeypatch.setenv("OWN_KEY", KEY)
    with Server(answer) as server:
        url = place.format(key=KEY, host=f"127.0.0.1:{server.server_port}")
        alias = '[models.{0}]\nmodel = "openai:{0}"\nbase_url = "{1}"\napi_key_env = "OWN_KEY"\n'
        Path("harness.toml").write_text("".join(alias.format(name, url) for name in "abj"))
        data = "--task custom --sample --limit 2 --judge j"
        outcomes = [
            cli(command)
            for command in (
                f"run {data} --model a --metrics f1 --out runs/a",
                f"run {data} --model b --metrics f1 --out runs/b",
                f"simulate {data} --model a --user b --rounds 2 --metrics dist1 --out runs/s",
                "compare runs/a runs/b --judge j --json",
                "check runs/a --baseline baseline.json --update",
                "annotate runs/a runs/b",
                "leaderboard runs --out board.html",
                "list runs",
            )
        ]
    assert [outcome.code for outcome in outcomes] == [0] * 8, outcomes
    outcomes.append(cli("check runs/b --baseline baseline.json --junit j.xml --markdown m.md"))
    assert KEY in server.calls[0].path or "Basic" in server.calls[0].headers["Authorization"]
    Path("harness.toml").unlink()
    written = {file.name: file.read_text("latin-1") for file in Path().rglob("*") if file.is_file()}
    assert {"board.html", "annotate.html", "baseline.json", "j.xml", "m.md"} <= written.keys()
    assert KEY not in str([written, outcomes, list(Path().rglob("*"))])
