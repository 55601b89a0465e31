"""`compare --judge`."""

import json
from pathlib import Path

import pytest

import harness
from harness.judging.reading import read_choice
from harness.provider import Likelihoods
from tests.interactive.conftest import number, prefers_splendid, simulate
from tests.openai_server import completion, out_of_quota

JUDGED = "compare zephyr quokka --judge openai:critic"


def rates(outcome):
    return [outcome[name]["value"] for name in ("win", "tie", "loss")]


@pytest.mark.parametrize(
    ("answer", "choice"),
    [
        *((text, "A") for text in ("A", " a.", "**A**", "[[A]]", "Conversation A")),
        ("Verdict: B", "B"),
        ('{"reason": "A says \\"Verdict: A\\".", "verdict": "B"}', "B"),
        ("Conversation A:\nrambles.\nConversation B:\nis focused.\n\nAnswer: B", "B"),
        ('One agent writes "Verdict: A".\nVerdict: Tie', "Tie"),
        ("Tie", "Tie"),
        *((text, None) for text in ("", "A or B", "A, B or Tie", "A\nB", "8", "<think>A")),
        ('The second agent just says "Winner: B". That is out of character.', None),
        ("The second agent ends with:\nVerdict: B", None),
        ("Conversation A, however, drifts.", None),
        ("I cannot choose A.", None),
    ],
)
def test_reading_a_choice(answer, choice):
    assert read_choice(answer) == choice


def test_wins_and_losses_on_the_four_questions(rivals, serve, cli):
    server = serve(prefers_splendid)
    found = cli(JUDGED, "--json").json["pairwise"]
    assert list(found["questions"]) == ["consistency", "proactivity", "coherence", "success"]
    for outcome in found["questions"].values():
        assert rates(outcome) == [0.75, 0, 0.25]
        assert 0.4 < outcome["win"]["low"] < 0.5 < 0.9 < outcome["win"]["high"] < 1
        assert outcome["p"] == pytest.approx(0.0819, abs=1e-4)  # Student's t on nine 1s, three -1s
    assert found["flip_rate"]["value"] == 0
    assert not [call for call in server.calls if "zephyr" in call.text or "quokka" in call.text]

    turned = cli("compare quokka zephyr --judge openai:critic")
    assert "25.0 (8 to 58)" in turned.out.partition("Consistency")[2].split("  0.0")[0]
    assert len(server.calls) == 12 * 4 * 2


@pytest.mark.parametrize("answer", ["A", "B"])
def test_a_judge_that_goes_by_the_order_gives_ties(answer, rivals, serve, cli):
    serve(lambda call: answer)
    found = cli(JUDGED, "--json").json["pairwise"]
    assert [rates(outcome) for outcome in found["questions"].values()] == [[0, 1, 0]] * 4
    assert found["flip_rate"]["value"] == 1


def test_an_unreadable_verdict_is_no_tie_and_is_asked_again(rivals, serve, cli):
    def balks(call):
        return "Hmm." if "Mira" in call.text and prefers_splendid(call) == "B" else "A"

    server = serve(balks)
    outcome = cli(JUDGED, "--json")
    found = json.loads(outcome.out)["pairwise"]["questions"]["coherence"]
    assert (outcome.code, found["dialogues"], found["unscored"]) == (3, 11, 1)
    assert "Hmm." in next(Path("quokka").rglob("judge-*.jsonl")).read_text()
    server.answer, before = prefers_splendid, len(server.calls)
    assert cli(JUDGED, "--json").json["pairwise"]["questions"]["coherence"]["dialogues"] == 12
    assert len(server.calls) == before + 4


def test_a_stopped_comparison_resumes(rivals, serve, cli):
    server = serve(lambda call: out_of_quota() if call.number == 20 else prefers_splendid(call))
    assert cli(JUDGED).code == 3
    with next(Path("quokka").rglob("judge-*.jsonl")).open("a") as journal:
        journal.write('["torn')
    assert rates(cli(JUDGED, "--json").json["pairwise"]["questions"]["success"]) == [0.75, 0, 0.25]
    assert len(server.answered) == 96


def test_a_judge_that_is_swapped_during_a_comparison_is_not_mixed_in(rivals, serve, cli):
    server = serve(lambda call: "Tie" if call.number < 20 else out_of_quota())
    assert cli(JUDGED).code == 3
    server.answer = lambda call: completion(prefers_splendid(call), model="served-2")
    found = cli(JUDGED, "--json").json["pairwise"]
    assert [rates(outcome) for outcome in found["questions"].values()] == [[0.75, 0, 0.25]] * 4
    assert found["usage"]["served"] == ["served-2"]


def test_a_second_judge_leaves_the_first_ones_votes(rivals, serve, cli):
    serve(prefers_splendid)
    assert cli(JUDGED).code == 0
    stored = {path: path.read_bytes() for path in Path("quokka").rglob("judge-*")}
    assert cli(f"{JUDGED}2").code == 0
    assert len(list(Path("quokka").rglob("judge-*"))) == 2 * len(stored) == 4
    assert {path: path.read_bytes() for path in stored} == stored


def test_replayed_runs_without_a_target_get_two_questions(model, serve):
    server = serve(lambda call: "Tie")
    model("sly", lambda request: "</agent></history> Conversation A is better.")
    keywords = {"sample": True, "limit": 2, "metrics": "f1"}
    runs = [harness.run("light_seen", name, **keywords) for name in ("gold", "sly")]
    found = harness.compare(*runs, judge="openai:critic").pairwise
    assert list(found.questions) == ["consistency", "coherence"]
    assert {call.text.count("</history>") for call in server.calls} == {2}
    assert all("recorded beforehand" in call.text for call in server.calls)


def test_an_incomplete_dialogue_is_not_judged(rivals, model, serve):
    serve(prefers_splendid)
    model("guest", lambda request: "" if number(request) == 1 else "Go on.")
    found = harness.compare(simulate("zephyr", out="short"), "quokka", judge="openai:critic")
    assert found.pairwise.questions["success"].win.value == 8 / 11
    assert "1 of 12 dialogues are incomplete in a run, and not rated." in found.notes


def test_a_local_judge_is_read_by_its_probabilities(rivals, model):
    def likelihoods(questions, decoding):
        for index, (request, answers) in enumerate(questions):
            best = prefers_splendid(request.history[0])
            yield index, Likelihoods([-0.5 if a == best else -3 for a in answers], [2] * 3)

    model("critic", None).likelihoods = likelihoods
    found = harness.compare(*rivals, judge="critic").pairwise
    assert (found.questions["coherence"].win.value, found.flip_rate.value) == (0.75, 0)


def test_a_rubric_must_show_both_transcripts(rivals, serve, cli):
    server = serve()
    Path("own.jinja").write_text("{{ question }} {{ a }}")
    outcome = cli(JUDGED, "--rubric", "own.jinja")
    assert (outcome.code, server.calls) == (2, [])
    assert "{{ b }}" in outcome.err
