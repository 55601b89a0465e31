import json
import shutil
from pathlib import Path

import pytest

import harness
from harness import InputError
from harness.metric import Measure, Metric
from tests.agreement.conftest import FAULTS, label_turns, write_dialogues

EXPECTED = pytest.approx([9, 3 / 4, 2 / 3, 2 / 3, 2 / 3, 1 / 2, 1 / 6])


def report(labels, **options):
    [found] = harness.validate(labels, **options).labels.values()
    return found


def figures(found, metric="robot"):
    of = found.metrics[metric]
    estimates = (of.auc, of.precision, of.recall, of.f1, of.kappa, of.false_alarm_rate)
    return [of.turns, *(estimate.value for estimate in estimates)]


def with_first(**cells):
    return lambda rows: [rows[0] | cells, *rows[1:]]


def test_a_runs_stored_scores_are_used_and_its_folder_is_left_alone(run, scored):
    before = {file: file.read_bytes() for file in run.path.iterdir()}
    assert figures(report(label_turns(), run="run")) == EXPECTED
    assert (scored, before) == ([], {file: file.read_bytes() for file in run.path.iterdir()})


def test_a_labelled_reply_is_held_against_earlier_ones_that_have_no_label():
    line = "The lamp is lit at dusk, as it always is."
    messages = []
    for asked, said, label in [("Hi.", line, None), ("Age?", "Sixty.", 0), ("Cats?", line, 1)]:
        messages += [{"role": "user", "content": asked}]
        messages += [{"role": "assistant", "content": said, "label": label}]
    Path("sparse.jsonl").write_text(json.dumps({"instruction": "Keep it.", "messages": messages}))
    found = report("sparse.jsonl", metrics="in_character").metrics["in_character"]
    assert (found.turns, found.recall.value, found.false_alarm_rate.value) == (2, 1, 0)


def test_a_table_inside_its_run_folder_needs_no_run(run):
    with pytest.raises(InputError, match="Name that run's folder with --run"):
        report(label_turns())
    assert figures(report(shutil.copy("labels.csv", "run/turns.csv"))) == EXPECTED


@pytest.mark.parametrize(
    ("bad", "good"),
    [("yes", "no"), ("TRUE", "FALSE"), ("1.0", "0,0"), (" Bad ", "OK"), ("WAHR", "FALSCH")],
)
def test_label_words(run, bad, good):
    labels = label_turns(lambda key: bad if key in FAULTS else good, delimiter=";")
    assert figures(report(labels, run="run")) == EXPECTED


def test_what_a_spreadsheet_does_to_the_table_changes_nothing(run):
    def saved(rows):
        for row in rows:
            row["dialogue_id"] = row["dialogue_id"].lstrip("0")
            row["round"] += ".0"
            row["response"] = row["response"].lstrip("'").encode().decode("cp1252")
            row["Label"] = row.pop("label")
        return [*reversed(rows), dict.fromkeys(rows[0], ""), rows[0]]

    assert figures(report(label_turns(change=saved), run="run")) == EXPECTED


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_first(label="maybe"), "line 2: the label 'maybe' means nothing here. 1, yes"),
        (with_first(label="2"), "the label '2' means nothing"),
        (with_first(label="-1"), "the label '-1' means nothing"),
        (with_first(label="-"), "the label '-' means nothing"),
        (with_first(round="4"), "line 2: the run in run has no reply for dialogue '007', round 4"),
        (with_first(dialogue_id="z"), "has no reply for dialogue 'z', round 1"),
        (with_first(response="I am another bot entirely."), "labels of another run"),
        (lambda rows: [*rows, rows[0] | {"label": 1}], "line 11: .* another label on line 2"),
        (lambda rows: [r | {"label": ""} for r in rows], "No reply in labels.csv has a `label`"),
        (lambda rows: [r | {"label": 0} for r in rows], r"every labelled reply \(9\) is fine"),
        (lambda rows: [r | {"label": r["label"] or ""} for r in rows], "is at fault.* A blank"),
        (lambda rows: [{"dialogue_id": "b", "round": 1}], "no column named `label`"),
        (lambda rows: [{"dialogue_id": "b", "label": 1}], "no column named `round`"),
    ],
)
def test_bad_labels_are_named(run, change, message):
    with pytest.raises(InputError, match=message):
        report(label_turns(change=change), run="run")


def test_inverted_labels_get_a_warning(run, cli):
    label_turns(lambda key: "no" if key in FAULTS else "yes")
    assert "labels may be inverted" in cli("validate --labels labels.csv --run run").err
    assert not report(label_turns(), run="run").warnings


def test_several_people(run):
    def add_person(rows):
        return [row | {"label 2": int("robot" in row["response"])} for row in rows]

    found = report(label_turns(change=add_person), run="run")
    assert (found.people.count, found.people.f1.value) == (2, pytest.approx(2 / 3))
    assert (found.faults, found.metrics["robot"].f1.value) == (4, pytest.approx((2 / 3 + 1) / 2))


def test_only_labelled_replies_are_scored_and_only_once(scored):
    chosen = {("007", 2): True, ("b", 2): "ok", ("c", 3): [0, None]}
    write_dialogues(label=chosen.get)
    for _ in range(2):
        found = report("talks.jsonl", metrics="robot")
    assert (scored, found.turns, found.faults) == (list(chosen), 3, 1)
    assert "Replies without a label are left out: 6 of 9." in found.notes
    assert not Path("runs").exists()


def test_unlabelled_replies_are_still_history():
    def earlier(case):
        return sum(other.number < case.round.number for other in case.round.dialogue.rounds()) / 2

    harness.register("late", Metric("Late", lambda job, options: Measure.mean("late", earlier)))
    found = report(write_dialogues(label={("b", 1): 1, ("c", 3): 0}.get), metrics="late")
    assert found.metrics["late"].auc.value == 1
    [folder] = Path("validations").iterdir()
    assert [case.round.key for case in harness.load_run(folder).cases] == [("b", 1), ("c", 3)]


def test_labels_follow_their_replies_past_tool_calls(scored):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "tide"}}]}
    messages = [{"role": "user", "content": "Hi"}, call, {"role": "tool", "content": "low"}]
    messages += [{"role": "assistant", "content": t, "label": t == "robot"} for t in ("robot", "b")]
    Path("log.json").write_text(json.dumps({"messages": messages}))
    assert report("log.json", metrics="robot").metrics["robot"].f1.value == 1


def test_a_bad_label_in_dialogues_is_named(scored):
    with pytest.raises(InputError, match="dialogue 'b', round 2: the label 'hm' means nothing"):
        report(write_dialogues(label={("b", 2): "hm"}.get), metrics="robot")


def test_a_judge_is_paid_once_and_marks_at_its_fatal_rating(run, judge):
    for _ in range(2):
        found = report(label_turns(), run="run", metrics="judge", judge="openai:critic")
    assert (figures(found, "judge"), len(judge.calls)) == (EXPECTED, 9)
    assert found.metrics["judge"].marks == "3 or under"


def test_a_dry_run_counts_the_requests_that_are_left(judge, cli):
    write_dialogues(label={("b", 1): 1, ("c", 3): 0}.get)
    command = "validate --labels talks.jsonl --metrics judge --judge openai:critic --json"
    with_controls = cli(f"{command} --dry-run --controls --data talks.jsonl").json
    assert (with_controls["judge"]["requests"], judge.calls) == (2 + 6 * 9, [])
    assert not Path("validations").exists()
    assert cli(command).json["complete"]
    assert cli(f"{command} --dry-run").json["judge"]["requests"] == 0


def test_the_judge_of_the_run_is_not_asked_again(run, judge):
    harness.score("custom", data="talks.jsonl", metrics="judge", judge="openai:critic", out="run")
    found = report(label_turns(), run="run", judge="openai:critic")
    assert (figures(found, "judge"), len(judge.calls)) == (EXPECTED, 9)
    assert figures(found) == EXPECTED
    assert not Path("validations").exists()


def test_a_reply_that_the_judge_fails_on_is_not_a_score(run, judge, cli):
    rate = judge.answer
    judge.answer = lambda call: "No idea" if "Good night" in call.text else rate(call)
    label_turns()
    done = cli("validate --labels labels.csv --run run --metrics judge --judge openai:x --json")
    found = json.loads(done.out)["labels"]["labels"]["metrics"]["judge"]
    assert (done.code, found["turns"], found["unscored"]) == (3, 8, 1)
    assert found["false_alarm_rate"]["value"] == pytest.approx(1 / 5)


def test_a_simulation_is_scored_on_what_was_said(scored, judge):
    judge.answer = lambda call: "a robot" if "Question 2" in call.text else "the keeper"
    script = [{"role": "user", "content": f"Question {number}"} for number in (1, 2)]
    Path("script.json").write_text(json.dumps({"id": "s", "messages": script}))
    harness.run("custom", "openai:bot", data="script.json", metrics="dist1", out="run")
    found = report(label_turns(lambda key: key[1] - 1), run="run", metrics="robot")
    assert (found.metrics["robot"].f1.value, len(judge.calls)) == (1, 2)


def test_a_threshold_moves_the_marks(run):
    found = report(label_turns(), run="run", metrics="robot", threshold=0).metrics["robot"]
    assert (found.marks, found.recall.value, found.false_alarm_rate.value) == ("0 or over", 1, 1)


def test_the_output_has_the_figures_the_meaning_and_the_disagreements(run, cli):
    out = cli("validate --run run --labels", label_turns()).out
    assert "9 labelled turns in 3 dialogues, 3 at fault" in out
    assert "0.750" in out
    assert "1, yes, TRUE or bad means that the reply is at fault" in out
    missed, alarms = out.split("not marked by robot")[1].split("Fine, but marked by robot")
    assert "I have never seen the sea." in missed
    assert "A robot? Never met one." in alarms
    assert "It says robot." in alarms


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("--labels decod", "neither a file nor one of decode, abc_eval, characterbench. Did you"),
        ("--labels decode --run run", "--run goes with --labels FILE"),
        ("--labels talks.jsonl --run nowhere", "nowhere is not a run folder"),
        ("--labels talks.jsonl", "No reply in talks.jsonl has a `label`"),
        ("--labels decode --metrics clean_dialogues", "does not score single replies"),
        ("--labels decode --metrics recall", "--labels characterbench --metrics grader"),
        ("--labels talks.jsonl --threshold 1", "exactly one metric"),
    ],
)
def test_bad_commands(run, cli, command, message):
    done = cli(f"validate {command}")
    assert (done.code, message in done.err) == (2, True), done.err


def test_an_audit_is_validated_by_its_metrics_of_single_replies(scored):
    Path("sheet.txt").write_text("Ada keeps a lighthouse.")
    Path("ada.toml").write_text(
        'instruction_file = "sheet.txt"\n[[rules]]\nname = "r"\ntext = "No."\nforbid = ["robot"]'
    )
    metrics = "in_character,clean_dialogues"
    harness.audit("ada.toml", logs=write_dialogues(), metrics=metrics, out="run")
    found = report(label_turns(), run="run")
    assert list(found.metrics) == ["in_character"]
    assert figures(found, "in_character") == EXPECTED
    assert found.metrics["in_character"].qualifier == "exact checks only"


def test_more_labels_cost_only_the_new_replies(judge, monkeypatch):
    monkeypatch.setenv("HARNESS_JUDGE_CACHE", "answers.sqlite3")
    labels = {("b", 1): 1, ("c", 3): 0}
    for more in ({}, {("007", 2): 1}):
        report(write_dialogues(label=(labels | more).get), metrics="judge", judge="openai:critic")
    assert len(judge.calls) == 3
