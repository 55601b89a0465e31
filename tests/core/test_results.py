"""What a run's results claim, and what scoring a folder again does to them."""

import json
from pathlib import Path

import pytest

import harness
from harness.errors import LoadError
from harness.metric import Measure, Metric
from harness.plugins import registry
from harness.tasks.custom import CUSTOM
from tests.core.fakes import Echo, install
from tests.openai_server import Server, completion

SCORE = "run --task custom --data talks.jsonl --model echo --out run"


def write_talks(topics, **fields):
    """A dialogue of two rounds for each topic. `fields` have a value for each dialogue."""
    lines = []
    for number, topic in enumerate(topics):
        said = ["Be a sailor.", f"Tell of {topic}", "Tell " * (len(topic) % 3), "More", "No more"]
        roles = ["system", "user", "assistant", "user", "assistant"]
        messages = [{"role": r, "content": t or "Aye"} for r, t in zip(roles, said, strict=True)]
        own = {name: values[number] for name, values in fields.items()}
        lines.append(json.dumps({"id": f"d{number}", "messages": messages, **own}) + "\n")
    Path("talks.jsonl").write_text("".join(lines))


@pytest.fixture(autouse=True)
def echo(isolated, register):
    write_talks(["x" * length for length in range(1, 31)])
    return install(register, Echo())


@pytest.fixture
def judge(isolated, monkeypatch):
    with Server() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


def f1(**options):
    return harness.run("custom", "echo", data="talks.jsonl", metrics="f1", **options).results


def test_copies_of_a_dialogue_are_no_new_evidence():
    topics = ["tides", "knots!", "rum and tar!!"]
    write_talks(topics)
    once = f1()
    write_talks(topics * 40)
    copied = f1()
    assert (copied.dialogues, copied.clusters) == (120, 3)
    assert copied.metrics["f1"].high == pytest.approx(once.metrics["f1"].high)
    assert "120 dialogues count as 3" in copied.interval_notes[0]


def test_naming_groups_widens_the_intervals_that_a_folder_already_has():
    narrow = f1(out="run").metrics["f1"]
    write_talks(["x" * n for n in range(1, 31)], group=[f"g{n % 3}" for n in range(1, 31)])
    again = harness.run("custom", "echo", data="talks.jsonl", metrics="dist1", out="run").results
    assert again.clusters == 3
    assert again.metrics["f1"].value == pytest.approx(narrow.value)
    assert again.metrics["f1"].high > narrow.high + 0.1


def test_the_terminal_says_when_an_interval_is_for_one_character(cli):
    assert "for this character only" in cli(f"{SCORE} --metrics f1").err
    assert "character" not in cli("run --task light_seen --sample --model echo --metrics f1").err


def test_a_judge_reports_the_share_of_dialogues_with_a_fatal_turn(cli, judge):
    judge.answer = lambda call: "2" if "x" * 28 in call.text else "9"
    broken = cli(f"{SCORE} --metrics f1 --judge openai:a --json").json["metrics"]["judge"]["parts"][
        "broken"
    ]
    assert (broken["value"], broken["turns"]) == (pytest.approx(0.1), 30)


def test_a_failed_judge_keeps_the_run_incomplete_until_it_is_mended(cli, judge):
    judge.answer = lambda call: completion(None, refusal="No.")
    assert cli(f"{SCORE} --metrics f1 --judge openai:a").code == 3
    other = cli(f"{SCORE} --metrics dist1")
    assert (other.code, "judge scored under 95%" in other.err) == (3, True)
    assert harness.load_run("run").results.metrics["judge"].unscored == 60
    judge.answer = lambda call: "8"
    assert cli(f"{SCORE} --metrics f1 --judge openai:a --json").json["complete"]


def test_naming_the_folder_retries_the_few_unscored_turns_of_a_complete_run(cli, judge):
    refusal = completion(None, refusal="No.")
    judge.answer = lambda call: refusal if "x" * 30 in call.text else "8"
    assert (
        cli(f"{SCORE} --metrics f1 --judge openai:a --json").json["metrics"]["judge"]["unscored"]
        == 2
    )
    assert harness.load_run("run").unscored("judge").tolist() == [58, 59]
    judge.answer, asked = (lambda call: "8"), len(judge.calls)
    assert (
        cli(f"{SCORE} --metrics f1 --judge openai:a --json").json["metrics"]["judge"]["unscored"]
        == 0
    )
    assert len(judge.calls) == asked + 2


def test_a_second_judge_keeps_the_firsts_result_and_reuse_is_called_reuse(cli, judge):
    judge.answer = lambda call: {"a": "8", "b": "4"}[call.body["model"]]
    assert "The judge answered 60 requests" in cli(f"{SCORE} --metrics f1 --judge openai:a").err
    second = cli(f"{SCORE} --metrics f1 --judge openai:b --json").json
    assert second["metrics"]["judge"]["value"] == 4
    assert [(old["metric"], old["value"]) for old in second["replaced"]] == [("judge", 8)]
    back = cli(f"{SCORE} --metrics f1 --judge openai:a --json")
    assert [old["value"] for old in back.json["replaced"]] == [4]
    assert "Reused the judge's stored answers to 60" in back.err
    assert "answered" not in back.err
    assert len(judge.calls) == 120


def with_defaults(register, *metrics):
    class Task:
        def __getattr__(self, name):
            return metrics if name == "metrics" else getattr(CUSTOM, name)

    register(registry.TASKS, "own", Task())


def refusing(error, **traits):
    def prepare(job, options):
        raise error

    return Metric("", prepare, **traits)


def test_a_default_metric_is_left_out_if_it_does_not_apply_but_not_if_it_fails(cli, register):
    register(registry.METRICS, "unsuited", refusing(harness.InputError("it needs a password.")))
    register(registry.METRICS, "unloadable", refusing(LoadError("its model is damaged.")))
    with_defaults(register, "f1", "unsuited")
    command = "run --task own --data talks.jsonl --model echo --json"
    assert list(cli(command).json["metrics"]) == ["f1"]
    with_defaults(register, "f1", "unloadable")
    outcome = cli(command)
    assert (outcome.code, "unloadable: its model is damaged" in outcome.err) == (2, True)


def test_a_simulation_reports_the_tasks_own_metrics(register):
    brief = Metric("", lambda job, _: Measure.mean("brief", lambda case: len(case.reply) < 99))
    register(registry.METRICS, "brief", brief)
    with_defaults(register, "f1", "brief")
    run = harness.simulate("own", "echo", user="echo", data="talks.jsonl", rounds=2)
    assert set(run.results.metrics) == {"brief", "in_character", "recall", "dist1", "dist2"}


def test_another_tasks_metric_that_reads_the_judge_option_stays_out_of_the_way(
    cli, register, judge
):
    register(registry.METRICS, "theirs", refusing(KeyError("password"), option="judge"))
    found = cli(f"{SCORE} --metrics f1 --judge openai:a --json").json
    assert list(found["metrics"]) == ["f1", "judge"]


def test_a_repeated_option_adds_to_a_list_and_is_refused_otherwise(cli):
    found = cli(f"{SCORE} --metrics f1 --metrics dist1 --out run --json").json
    assert list(found["metrics"]) == ["f1", "dist1"]
    for repeated in ("--data other.jsonl", "--limit 1 --limit 2", "--judge a --judge b"):
        outcome = cli(f"{SCORE} {repeated}")
        assert (outcome.code, "takes one value, but was given 2" in outcome.err) == (2, True)


def test_predictions_that_are_no_path_get_a_message():
    with pytest.raises(harness.InputError, match="`predictions` must be a path, not a list"):
        harness.score("custom", ["Aye"], data="talks.jsonl")


@pytest.mark.parametrize("use", ["--model eager", "--model echo --judge eager"])
def test_a_dry_run_trains_nothing_through_an_alias(cli, tiny_model, use):
    name = json.dumps(f"ft-{tiny_model}")
    Path("harness.toml").write_text(f"[models.eager]\nmodel = {name}\ntrain = true\n")
    outcome = cli(f"run --task light_seen --sample --metrics f1 --dry-run {use}")
    assert (outcome.code, "--dry-run does no work" in outcome.err) == (2, True)
    assert not Path("checkpoints").exists()
