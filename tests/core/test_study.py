"""Studies, and metrics that are added to a stored run."""

import json
import shutil
from pathlib import Path

import pytest

import harness
import harness.tasks
from harness.store.reader import find_runs
from tests.core.fakes import Echo, install
from tests.openai_server import Server, completion, error

GRID = "run --sample --limit 3 --task light_seen --task topdial --metrics f1"


@pytest.fixture
def echo(register):
    return install(register, Echo())


@pytest.fixture
def server(monkeypatch):
    with Server(lambda call: f"reply {call.body.get('seed')}") as started:
        monkeypatch.setenv("OPENAI_BASE_URL", started.url)
        yield started


def test_each_combination_is_an_ordinary_run_and_seeds_share_a_row(cli, echo):
    outcome = cli(f"{GRID} --model echo --model gold --seed 1 --seed 2")
    rows = [line.split()[:4] for line in outcome.out.splitlines() if "echo" in line]
    assert (outcome.code, [row[:3] for row in rows]) == (
        0,
        [["light_seen", "echo", "2"], ["topdial", "echo", "2"]],
    )
    asked = len(echo.requests)
    alone = harness.run("topdial", "echo", sample=True, limit=3, metrics="f1", seed=2)
    assert (len(echo.requests), rows[1][3]) == (
        asked,
        f"{100 * alone.results.metrics['f1'].value:.2f}",
    )


def test_one_failure_stops_no_other_run(cli, echo):
    outcome = cli(f"{GRID} --model openai: --model echo --out study --json")
    printed = json.loads(outcome.out)
    assert (outcome.code, len(printed["failures"])) == (3, 2)
    assert [Path(run["folder"]).parent.name for run in printed["runs"]] == ["study"] * 2
    assert cli(f"{GRID} --model echo --model gold --name x").code == 2


def test_instructions_are_an_axis_of_a_study_in_python(echo):
    for name in ("gruff", "kind"):
        Path(f"{name}.txt").write_text(f"Be {name}.")
    study = harness.study(
        task="custom",
        model="echo",
        instructions=["gruff.txt", "kind.txt"],
        sample=True,
        metrics="f1",
    )
    assert [run.dialogues[0].instruction for run in study.runs] == ["Be gruff.", "Be kind."]


@pytest.mark.parametrize("out", ["", "--out study"])
def test_a_resumed_study_pays_for_no_finished_run_again(cli, server, out):
    command, answer = f"{GRID} --model openai:good --model openai:bad {out}", server.answer
    broke = error(429, "No credit", "insufficient_quota")
    server.answer = lambda call: broke if call.body["model"] == "bad" else answer(call)
    assert cli(command).code == 3
    server.answer, server.calls = answer, []
    assert cli(command).code == 0
    assert {call.body["model"] for call in server.calls} == {"bad"}
    server.calls = []
    assert cli(command).code == 0  # a finished study is over: without --out, this is a new one
    assert bool(server.calls) == (not out)


def test_a_dry_run_adds_up_the_study(cli, server):
    one = cli(f"{GRID} --model openai:a --dry-run --json").json["model"]["requests"]
    assert (
        cli(f"{GRID} --model openai:a --seed 1 --seed 2 --dry-run --json").json["model"]["requests"]
        == 2 * one
    )


def test_seeds_are_trained_as_variants_that_run_finds_and_pools(cli, tiny_model):
    model, data = f"ft-{tiny_model}", "--task light_seen --sample --limit 2"
    trained = cli(f"train {data} --max-steps 1 --seed 1 --seed 2 --json --model", model).json
    assert [found["checkpoint"].rpartition("@")[2] for found in trained] == ["seed1", "seed2"]
    outcome = cli(
        f"run {data} --metrics ppl", "--model", f"{model}@seed1", "--model", f"{model}@seed2"
    )
    [row] = [line.split() for line in outcome.out.splitlines() if line.startswith("light_seen")]
    assert row[1:3] == [model, "2"]


def test_a_stored_run_gets_more_metrics_without_its_model_or_data(cli, server):
    shutil.copy(Path(harness.tasks.__path__[0], "samples/custom.jsonl"), "talks.jsonl")
    server.answer = lambda call: completion(None, "content_filter") if call.number == 3 else "Yes"
    first = cli(
        "run --task custom --data talks.jsonl --model openai:bot --metrics f1 --out run --json"
    ).json
    Path("talks.jsonl").unlink()
    server.answer, server.calls = (lambda call: "7"), []
    added = cli("score run --metrics bleu1 --judge openai:critic --json").json
    assert added["metrics"]["f1"] == first["metrics"]["f1"]
    assert (added["metrics"]["judge"]["value"], added["metrics"]["bleu1"]["unscored"]) == (7, 1)
    assert {call.body["model"] for call in server.calls} == {"critic"}
    assert "takes only scoring options" in cli("score run --metrics f1 --limit 2").err
    assert "--metrics" in cli("score run").err


def test_a_stored_simulation_is_scored_as_its_command_would(echo):
    options = {"user": "echo", "sample": True, "rounds": 3}
    whole = harness.simulate("topdial", "echo", metrics="target_reached", out="a", **options)
    stored = harness.simulate("topdial", "echo", metrics="dist1", out="b", **options)
    added = harness.score(stored, metrics="target_reached")
    assert added.results.metrics["target_reached"] == whole.results.metrics["target_reached"]
    assert added.turns()[1]["user"] == stored.turns()[1]["user"]


def test_a_metric_that_needs_the_model_repeats_the_runs_own_command(cli, echo):
    harness.run("personachat", "echo", sample=True, metrics="f1", seed=4, out="runs/a")
    assert list(cli("score runs/a --metrics hits@1 --json").json["metrics"]) == ["f1", "hits@1"]
    [listed] = cli("list runs --json").json
    assert (listed["seed"], listed["score"].split()[0], len(listed["date"])) == ("4", "f1", 16)


def test_the_cost_limit_covers_the_whole_study_and_a_higher_one_resumes_it(cli, server):
    Path("harness.toml").write_text(
        '[models.paid]\nmodel = "openai:a"\nprice = {input = 100, output = 0}\n'
    )
    command = f"{GRID} --model paid --seed 1 --seed 2 --concurrency 1 --max-cost"
    assert cli(f"{command} 0.2").code == 3
    assert 0 < len(server.calls) <= 20  # each costs 0.01
    assert cli(f"{command} 9").code == 0
    assert len(server.calls) == sum(run.results.turns for run in find_runs(Path("runs")))


def test_audits_of_two_instructions_end_in_one_table(cli, echo):
    for name in ("gruff", "kind"):
        Path(f"{name}.txt").write_text(f"You are a {name} ferryman.")
    flags = "--instructions gruff.txt --instructions kind.txt --rounds 2 --metrics in_character"
    outcome = cli(f"audit kind.txt --model echo {flags}")
    rows = [line.split()[:3] for line in outcome.out.splitlines() if line.startswith("character")]
    assert rows == [["character", "echo", "gruff.txt"], ["character", "echo", "kind.txt"]]
    assert outcome.err.count("report.html") == 2
