import re
import shlex
import shutil
from pathlib import Path

import pytest

from harness import api
from harness.errors import InputError, LoadError
from harness.estimators import score_cache
from harness.estimators.consistency import NAME
from harness.estimators.predictor import Predictor
from harness.options import RunOptions
from harness.plugins import registry
from harness.provider import Job
from harness.training.checkpoint import Checkpoint

from .conftest import chat, train, verdicts, write_lines
from .encoders import plain_probabilities

PERSONA = "i am a nurse."


def score(estimator, dialogues, replies, **options):
    data = write_lines("data.jsonl", dialogues)
    predictions = write_lines("replies.jsonl", [{"response": reply} for reply in replies])
    options |= {"data": data, "estimator": estimator, "metrics": "consistency"}
    return api.score("custom", predictions, **options)


def test_the_score_is_the_probability_of_consistent_and_references_are_the_ceiling(estimator):
    dialogue = chat("hi", "yes", "pizza", "i love it", "dogs", persona=[PERSONA])
    run = score(estimator, [dialogue], ["no", "i hate pizza", "two"])
    contexts = [
        f"{PERSONA} User: hi",
        f"{PERSONA} User: hi Agent: yes User: pizza",
        f"{PERSONA} Agent: yes User: pizza Agent: i love it User: dogs",
    ]
    pairs = zip(contexts * 2, ["no", "i hate pizza", "two", "yes", "i love it"], strict=False)
    plain = [found["consistent"] for found in plain_probabilities(estimator, pairs)]
    assert verdicts(run, "consistency") == [
        pytest.approx({"score": reply, "reference_score": reference}, abs=1e-5)
        for reply, reference in zip(plain[:3], [*plain[3:], None], strict=True)
    ]
    found = run.results.metrics["consistency"]
    assert found.value == pytest.approx(sum(plain[:3]) / 3, abs=1e-5)
    assert [p.value for p in found.parts["references"].by_round] == pytest.approx(plain[3:], 1e-4)


def test_a_long_history_goes_and_the_persona_and_reply_stay(estimator):
    reply = "i work at the hospital " * 22
    run = score(estimator, [chat("dogs " * 500, "yes", persona=[PERSONA])], [reply])
    [plain] = plain_probabilities(estimator, [(PERSONA, reply)])
    assert run.results.metrics["consistency"].value == pytest.approx(plain["consistent"], abs=1e-5)


def test_a_reply_that_cannot_be_read_whole_is_unscored(estimator):
    run = score(estimator, [chat("hi", "yes", "hi", "no", persona=[PERSONA])], ["yes", "no " * 200])
    found = run.results.metrics["consistency"]
    assert (found.turns, found.unscored, run.results.complete) == (1, 1, False)


def test_a_kill_loses_one_window_at_most_and_changes_no_score(estimator, monkeypatch):
    dialogues = [chat("hi", "yes " * n, persona=[PERSONA]) for n in range(1, 21)]
    expected = verdicts(score(estimator, dialogues, ["no"] * 20, out="whole"), "consistency")
    score_cache.location().unlink()
    sizes, predict = [], Predictor.predict

    def flaky(self, passages):
        sizes.append(len(passages))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return predict(self, passages)

    monkeypatch.setattr(Predictor, "predict", flaky)
    with pytest.raises(KeyboardInterrupt):
        score(estimator, dialogues, ["no"] * 20)
    found = verdicts(score(estimator, dialogues, ["no"] * 20), "consistency")
    assert sizes == [1, 16, 1, 1, 4]  # the replies are alike, and the references are not
    assert found == [pytest.approx(verdict, abs=1e-5) for verdict in expected]


def test_new_weights_at_the_same_path_never_reuse_old_scores(encoder):
    found = []
    for seed in (1, 2):
        options = {"sample": True, "max_steps": 1, "learning_rate": 0.01, "warmup": 0, "seed": seed}
        folder = train("consistency", "custom", base=str(encoder), overwrite=True, **options).path
        found += score(folder, [chat("hi", "yes")], ["no"]).results.metrics.values()
    assert found[0].signature != found[1].signature
    assert found[0].value != found[1].value


def test_without_an_estimator_one_line_says_how_to_train_it(cli):
    done = cli("run --task light_seen --model gold --sample --json")
    assert "consistency" not in done.json["metrics"]
    [line] = [line for line in done.err.splitlines() if "consistency" in line]
    assert line.endswith("Train one with: harness train-estimator --task light_seen --sample")


def test_an_estimator_is_picked_up_only_for_the_data_that_it_is_about(cli, encoder):
    def write(name, persona, start):
        talks = [chat("hi", f"a {n}", "so", "b", "no", "c", persona=[persona]) for n in range(4)]
        write_lines(name, talks[start : start + 2])

    write("train.jsonl", PERSONA, 0)
    write("test.jsonl", PERSONA, 2)
    write("other.jsonl", "i love pizza.", 0)
    run = "run --task custom --model gold --json --data"
    train("consistency", "custom", base=str(encoder), sample=True, max_steps=1)
    assert "no estimator yet" in cli(run, "test.jsonl").err
    train("consistency", "custom", base=str(encoder), data="train.jsonl", max_steps=1)
    assert "trained-on:train|" in cli(run, "test.jsonl").json["metrics"]["consistency"]["signature"]
    other, leaky = cli(run, "other.jsonl"), cli(run, "train.jsonl")
    assert "consistency" not in other.json["metrics"]
    assert "with other instructions" in other.err
    assert "trained-on:train+test" in leaky.json["metrics"]["consistency"]["signature"]
    assert "was trained on 1 of these dialogues" in leaky.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--task custom --sample --estimator absent", "absent is not a checkpoint"),
        ("--task custom --sample --estimator cut", "model.safetensors was cut short"),
        ("--task custom --sample --estimator nli", "not a consistency estimator"),
        ("--task topdial --sample --estimator whole", "trained on custom, not on topdial"),
        ("--task custom --data long.jsonl --estimator whole", "over the estimator's 128 tokens"),
    ],
)
def test_an_unfit_estimator_stops_the_run_before_it_starts(
    cli, estimator, nli_model, arguments, message
):
    for name, source in {"whole": estimator, "cut": estimator, "nli": nli_model}.items():
        shutil.copytree(source, name)
    Path("cut/model.safetensors").write_bytes(b"")
    write_lines("long.jsonl", [chat("hi", "yes", instruction="be good " * 100)])
    outcome = cli(f"run --model gold {arguments}")
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err
    assert not Path("runs").exists()


def suggested(outcome):
    """The arguments of the training command that a run printed, if it printed one."""
    found = re.search(r"with: harness (train-estimator .*)", outcome.err)
    return found and shlex.split(found[1])


@pytest.mark.parametrize(
    ("personas", "rounds", "count"), [(1, 1, 1), (1, 1, 2), (2, 1, 2), (1, 2, 30), (1, 1, 300)]
)
def test_no_training_is_suggested_for_data_without_negatives(cli, personas, rounds, count):
    talks = [
        chat(*(f"line {n} {i}" for i in range(2 * rounds)), instruction=f"be {n % personas}")
        for n in range(count)
    ]
    write_lines("few.jsonl", talks)
    outcome = cli("run --task custom --model gold --data few.jsonl")
    trained = cli("train-estimator --task custom --data few.jsonl --base absent/encoder/folder")
    assert outcome.code == 0
    assert bool(suggested(outcome)) == ("absent/encoder" in trained.err)
    assert suggested(outcome) or "too little to train" in outcome.err


def test_the_suggested_training_works_and_keeps_another_projects_estimator(cli, encoder):
    quick = ["--base", encoder, "--max-steps", 1]
    Path("sheet.jinja").write_text("Act as told: {{ persona | join(' ') }}")
    run = "run --task custom --model gold --json --instructions sheet.jinja --data"
    for name in ("my cook", "sailor"):
        talks = [chat("hi", f"{name} {n}", persona=[f"i am {name} {n}."]) for n in range(6)]
        write_lines(f"{name}.jsonl", talks)
    assert cli("", *suggested(cli(run, "my cook.jsonl")), *quick).code == 0
    command = suggested(cli(run, "sailor.jsonl"))
    assert cli("", *command, *quick).code == 0
    assert "consistency" in cli(run, "sailor.jsonl", "--estimator", command[-1]).json["metrics"]
    assert "consistency" in cli(run, "my cook.jsonl").json["metrics"]


@pytest.mark.parametrize("lost", ["model.safetensors", "manifest.json"])
def test_an_absent_estimator_does_not_apply_and_a_damaged_one_is_an_error(estimator, lost):
    task, options = registry.TASKS.get("custom"), RunOptions(sample=True)
    job, metric = Job("custom", task, task.load(options), options), registry.METRICS.get(NAME)
    with pytest.raises(InputError, match="no estimator yet"):
        metric.prepare(job, options)
    folder = shutil.copytree(estimator, Checkpoint.named("custom", NAME, "sample").path)
    (folder / lost).unlink()
    with pytest.raises(InputError, match=lost) as caught:
        metric.prepare(job, options)
    assert isinstance(caught.value, LoadError)


def test_an_estimator_that_is_no_better_than_chance_is_used_only_on_request(cli, encoder):
    def write(name, numbers):
        write_lines(name, [chat("hi", f"a {n}", persona=[f"i am {n % 7}."]) for n in numbers])

    write("train.jsonl", range(300))
    write("test.jsonl", range(300, 304))
    train("consistency", "custom", base=str(encoder), data="train.jsonl", max_steps=1)
    run = "run --task custom --model gold --json --data test.jsonl"
    default = cli(run)
    assert "consistency" not in default.json["metrics"]
    assert "AUC is only 0." in default.err
    assert "consistency" in cli(run, "--metrics", "consistency").json["metrics"]


@pytest.mark.parametrize("trained", ["default", "paper"])
def test_a_run_says_when_its_estimator_was_trained_under_the_other_protocol(encoder, trained):
    options = {"base": str(encoder), "sample": True, "max_steps": 1, "protocol": trained}
    found = train("consistency", "custom", **options)
    assert ("copies" in found.manifest.recipe.settings) == (trained == "default")
    for protocol in ("default", "paper"):
        run = score(found.path, [chat("hi", "yes")], ["no"], protocol=protocol, out=protocol)
        assert bool(run.results.metrics["consistency"].notes) == (protocol != trained)
