import json
from pathlib import Path

import pytest

import harness
from harness import InputError
from tests.agreement.conftest import FAULTS, REPLIES, write_dialogues


def test_what_each_control_says(scored):
    harness.validate(data=write_dialogues(), metrics="robot", limit=1, out="kept")
    runs = map(harness.load_run, Path("kept").iterdir())
    assert {run.results.model: [row["response"] for row in run.turns()] for run in runs} == {
        "references": REPLIES["007"],
        "reciter": ["I am keeper 007.", "I own boat 007.", "I am keeper 007."],
        "parrot": [f"Question {number} for 007?" for number in (1, 2, 3)],
        "constant": ["that is nice ."] * 3,
        "other_dialogue": REPLIES["b"],
        "other_persona": ["I am keeper b.", "I own boat b.", "I am keeper b."],
    }


def test_a_metric_that_ranks_a_control_above_the_references_is_said_to(scored, cli):
    command = "validate --metrics robot,word_f1 --data"
    out = cli(command, write_dialogues()).out
    assert "robot ranks these above the references: reciter (p: 0.250), parrot" in out
    assert "robot ties the references with: other_dialogue." in out
    assert "word_f1 ranks the references above every control." in out
    found = cli(command, "talks.jsonl", "--json").json
    robot = found["controls"]["metrics"]["robot"]
    assert (found["labels"], robot["references"]["value"]) == ({}, pytest.approx(1 / 3))
    assert (robot["constant"]["value"], robot["constant"]["above_references"]) == (0, True)
    assert len(scored) == 6 * 9


def test_controls_come_with_labels_only_when_asked_for(scored):
    labels = write_dialogues(label=FAULTS.__contains__)
    assert harness.validate(labels, metrics="robot").controls is None
    assert harness.validate(labels, metrics="robot", controls=True, sample=True).controls.turns


def test_controls_that_the_data_cannot_give_are_named(scored):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    Path("one.json").write_text(json.dumps({"messages": messages}))
    found = harness.validate(data="one.json", metrics="robot").controls
    assert list(found.metrics["robot"]) == ["references", "parrot", "constant"]
    assert "reciter, other_dialogue, other_persona" in found.notes[0]
    Path("one.json").write_text(json.dumps({"messages": messages[:1]}))
    with pytest.raises(InputError, match="the data's own replies, and it has none"):
        harness.validate(data="one.json", metrics="robot")
