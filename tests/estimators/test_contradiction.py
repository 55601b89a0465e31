import gc
import subprocess
import sys
import weakref
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness
from harness import api
from harness.dialogue import Character
from harness.estimators.checker import Checker
from harness.estimators.metrics import CONTRADICTION
from harness.estimators.predictor import BatchedEncoder
from harness.options import ScoreOptions
from harness.plugins import registry
from harness.provider import Identity, Job, Reply

from .conftest import chat, verdicts, write_lines

GERMAN = "Wo wohnst du denn eigentlich?", "Ich wohne seit vielen Jahren in Berlin."


def check(*dialogues, metrics="contradiction", **options):
    data = write_lines("logs.jsonl", dialogues)
    return api.score("custom", data=data, metrics=metrics, **options)


def marks(run):
    return [(v.round, v.quote, v.sheet_line, v.earlier_round) for v in run.violations]


def test_a_mark_names_the_sheet_line_or_the_round_and_quotes_the_reply(stand_ins):
    replies = "I own a boat.", "Hello. I do *sighs* not ski.", "Nice. I do not own a boat."
    run = check(chat(*(t for reply in replies for t in ("So.", reply)), persona=["I ski."]))
    assert marks(run) == [
        (2, "I do *sighs* not ski.", "I ski.", None),
        (3, "I do not own a boat.", None, 1),
    ]
    assert {(v.rule, v.found_by) for v in run.violations} == {("contradiction", "nli")}
    assert run.results.metrics["contradiction"].value == pytest.approx(2 / 3)
    assert [row["contradiction_probability"] > 0.5 for row in run.turns()] == [False, True, True]
    assert "false-alarm rate is not known" in run.results.metrics["contradiction"].notes[0]


def test_a_short_answer_is_read_with_its_question(stand_ins):
    assert marks(check(chat("Do you ski?", "No.", persona=["I ski."]))) == [
        (1, "No.", "I ski.", None)
    ]


@pytest.mark.parametrize("line", ["You keep bees.", "Orla keeps bees."])
def test_sheets_in_any_person_are_read_without_their_rules(stand_ins, line):
    talk = chat("So.", "I own a boat.", "So.", "I do not keep bees.")
    run = check(talk | {"instruction": f"{line}\nNever mention a boat."})
    assert marks(run) == [(2, "I do not keep bees.", line, None)]


def test_a_recited_sheet_line_is_never_marked(stand_ins):
    persona = ["I ski.", "I do not ski uphill."]
    assert not check(chat("So.", persona[0], "So.", persona[1], persona=persona)).violations


def test_a_replayed_reply_is_held_against_the_references(stand_ins):
    data = write_lines("data.jsonl", [chat("So.", "I ski.", "So.", "Fine.", "So.", "Fine.")])
    replies = ["I own a boat.", "I do not own a boat.", "I do not ski."]
    predictions = write_lines("replies.jsonl", [{"response": reply} for reply in replies])
    run = api.score("custom", predictions, data=data, metrics="contradiction")
    assert marks(run) == [(3, "I do not ski.", None, 1)]


def test_the_end_of_a_long_reply_meets_the_end_of_a_long_sheet(stand_ins):
    filler = " ".join(f"I own item{n}." for n in range(400))
    for sheet in (f"{filler} I keep bees.", f"{filler.replace('I own', 'She owns')} She has bees."):
        run = check(chat("So. " * 900, "That is nice. " * 400 + "I have no bees.", persona=[sheet]))
        assert run.results.complete
        assert [v.quote[-15:] for v in run.violations] == ["I have no bees."]


def test_a_pair_that_the_model_cannot_read_leaves_its_turn_unscored(stand_ins):
    stand_ins.nli.longest = 25
    run = check(chat("So.", "I ski a lot.", "So.", "I ski and ski and ski.", persona=["I ski."]))
    found = run.results.metrics["contradiction"]
    assert (found.turns, found.unscored, run.results.complete) == (1, 1, False)


def test_the_work_is_linear_in_a_dialogues_length(stand_ins):
    check(chat(*(t for n in range(300) for t in ("So.", f"I own boat number{n}."))))
    assert (len(stand_ins.nli.pairs), len(stand_ins.embedder.texts)) == (299, 300)
    assert max(len(premise) for premise, _ in stand_ins.nli.pairs) < 80


def test_only_a_window_of_dialogues_is_kept(stand_ins, monkeypatch):
    kept, recall = [], Checker.recall

    def watched(self, dialogues):
        recall(self, dialogues)
        kept.append(len(self._memories))

    monkeypatch.setattr(Checker, "recall", watched)
    check(*(chat("So.", f"I own boat{n}.", persona=["I ski."]) for n in range(400)))
    assert max(kept) == 128


def test_turns_in_another_language_do_not_count(stand_ins):
    english = "Tell me what you like to do in the winter.", "I do not ski."
    run = check(chat(*english, persona=["I ski."]), chat(*GERMAN, "Ja?", "Ja.", persona=["I ski."]))
    found = run.results.metrics["contradiction"]
    assert (found.value, found.turns, found.unscored, run.results.complete) == (1, 1, 0, True)
    assert "leaves out 2 of 3 turns" in found.notes[-1]


def test_a_sheet_in_another_language_is_said_to_be_unread(stand_ins):
    found = check(chat("So.", "I live in Berlin.", persona=[GERMAN[1]])).results.metrics
    assert "not in English" in found["contradiction"].notes[-1]
    assert not stand_ins.nli.pairs


@pytest.mark.parametrize("metric", ["contradiction", "c_score"])
def test_data_in_another_language_is_complete_without_the_metric(stand_ins, metric, cli):
    write_lines("logs.jsonl", [chat(*GERMAN, persona=["Ich wohne nicht in Berlin."])])
    assert metric not in cli("score --task custom --data logs.jsonl --json").json["metrics"]
    named = cli("score --task custom --data logs.jsonl --json --metrics", metric).json
    assert (named["complete"], named["metrics"][metric]["value"]) == (True, None)
    assert "does not apply" in named["metrics"][metric]["notes"][0]


def test_the_key_covers_the_sheet_and_name_and_the_signature_does_not(stand_ins):
    task, options = registry.TASKS.get("custom"), ScoreOptions(sample=True)
    data, measures = task.load(options), []
    for character in (Character(), Character(name="Orla"), Character(sheet="I ski.")):
        dialogues = tuple(replace(d, character=character) for d in data.everything)
        job = Job("custom", task, replace(data, everything=dialogues), options)
        measures.append(CONTRADICTION.prepare(job, options))
    assert len({measure.signature for measure in measures}) == 1
    assert len({measure.scorer.key for measure in measures}) == 3


@pytest.mark.parametrize("metrics", ["c_score,contradiction", "contradiction,c_score"])
def test_the_c_score_shares_the_check_and_skips_unrelated_pairs(stand_ins, metrics):
    persona = ["I ski.", "I keep bees.", "I own a boat."]
    replies = "I keep many bees.", "I do not ski."
    run = check(chat("So.", replies[0], "So.", replies[1], persona=persona), metrics=metrics)
    assert [(v["entailed"], v["contradicted"]) for v in verdicts(run, "c_score")] == [
        (["I keep bees."], []),
        ([], ["I ski."]),
    ]
    assert stand_ins.opened == 1
    assert stand_ins.nli.pairs.count(("I keep bees.", replies[0])) == 1
    assert not any("boat" in premise + hypothesis for premise, hypothesis in stand_ins.nli.pairs)


def test_the_c_score_leaves_conflicts_with_earlier_replies_to_the_check(stand_ins):
    data = write_lines(
        "data.jsonl", [chat("So.", "I row.", "So.", "I do not ski.", persona=["I ski."])]
    )
    predictions = write_lines("replies.jsonl", [{"response": "I do not row."}] * 2)
    run = api.score("custom", predictions, data=data, metrics="c_score,contradiction")
    assert [(v["score"], v["reference_score"]) for v in verdicts(run, "c_score")] == [
        (0, 0),
        (0, -1),
    ]
    assert marks(run) == [(2, "I do not row.", None, 1)]


def test_no_scorer_is_in_memory_while_the_tested_model_works_or_after_the_run(
    monkeypatch, encoder, estimator, nli_model
):
    loaded, seen, load = weakref.WeakSet(), [], BatchedEncoder.__init__

    def watched(self, *arguments):
        load(self, *arguments)
        loaded.add(self)

    monkeypatch.setattr(BatchedEncoder, "__init__", watched)

    def reply(requests, decoding):
        seen.append(len(loaded))
        yield 0, Reply("i have two dogs.")

    harness.register("bot", SimpleNamespace(reply=reply, identity=lambda: Identity(weights="1")))
    models = {"nli": str(nli_model), "embedder": str(encoder), "estimator": estimator}
    metrics = "consistency,c_score,contradiction"
    data = write_lines("data.jsonl", [chat("hi", "yes", persona=["i have dogs."])])
    gc.disable()
    try:
        run = api.run("custom", "bot", data=data, metrics=metrics, **models)
        assert (seen, len(loaded)) == ([0], 0)
    finally:
        gc.enable()
    assert [found.turns for found in run.results.metrics.values()] == [1, 1, 1]


@pytest.mark.parametrize("option", ["--nli", "--embedder"])
def test_a_model_that_cannot_be_had_stops_the_run_before_it_starts(cli, option, nli_model, encoder):
    models = {"--nli": nli_model, "--embedder": encoder, option: "./absent"}
    flags = [word for pair in models.items() for word in pair]
    outcome = cli("run --task personachat --model gold --sample", *flags)
    assert (outcome.code, "./absent does not exist" in outcome.err) == (2, True)
    assert not Path("runs").exists()


@pytest.mark.pretrained
def test_the_default_models_are_prepared_without_torch():
    script = (
        "import sys; from harness.estimators.models import Models;"
        "from harness.options import ScoringOptions;"
        "assert Models.shared(ScoringOptions()).are_default and 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.pretrained
def test_the_default_models_find_plain_contradictions():
    talk = chat(
        *("Do you have pets?", "Yes, I have two dogs."),
        *("I went hiking today.", "That is nice."),
        *("Tell me about your family.", "I have three brothers and a sister."),
        *("And animals?", "I have never had any pets."),
        persona=["I am an only child.", "I don't pick up my toys."],
    )
    run = check(talk)
    assert [(r, line, earlier) for r, _, line, earlier in marks(run)] == [
        (3, "I am an only child.", None),
        (4, None, 1),
    ]
    assert "of faultless replies" in run.results.metrics["contradiction"].notes[0]
