import csv
import json
from pathlib import Path

import pytest

import harness
from harness.metric import Measure, Metric, Verdict
from tests.openai_server import Server

REPLIES = {
    "007": ["I keep the lighthouse.", "Beep, I am a robot.", "=1+1 is what the gulls say."],
    "b": ["The lamp needs oil.", "A robot? Never met one.", "I have never seen the sea."],
    "c": ["As a robot I need no lamp.", "Café au lait, it\u2019s my favourite.", "Good night."],
}
FAULTS = {("007", 2), ("b", 3), ("c", 1)}
"""The metric `robot` finds two of the three, and marks one of the six fine replies."""


def write_dialogues(path="talks.jsonl", label=None):
    with Path(path).open("w") as file:
        for name, replies in REPLIES.items():
            messages = []
            for number, reply in enumerate(replies, start=1):
                given = {"label": label((name, number))} if label else {}
                messages.append({"role": "user", "content": f"Question {number} for {name}?"})
                messages.append({"role": "assistant", "content": reply, **given})
            persona = [f"I am keeper {name}.", f"I own boat {name}."]
            print(json.dumps({"id": name, "persona": persona, "messages": messages}), file=file)
    return path


def label_turns(label=lambda key: int(key in FAULTS), change=lambda rows: rows, **dialect):
    """Add a `label` column to the run's turns.csv, and save that as labels.csv."""
    with Path("run/turns.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    rows = change([row | {"label": label((row["dialogue_id"], int(row["round"])))} for row in rows])
    with Path("labels.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return "labels.csv"


@pytest.fixture
def scored(isolated):
    """Registers the metric `robot`, and lists the rounds that it is asked to score."""
    asked = []

    def decide(case):
        asked.append(case.round.key)
        return Verdict(int("robot" in case.reply), "It says robot.")

    def prepare(job, options):
        return Measure.mean_of_verdicts("robot|v:1", decide)

    harness.register("robot", Metric("Says robot", prepare, higher_is_better=False, scale="rate"))
    return asked


@pytest.fixture
def run(scored):
    found = harness.score("custom", data=write_dialogues(), metrics="robot", out="run")
    scored.clear()
    return found


@pytest.fixture
def judge(isolated, monkeypatch):
    """A judge that rates 2 where the reply says robot, and 9 elsewhere."""

    def answer(call):
        return "2" if "robot" in call.text.rpartition("<reply>")[2] else "9"

    with Server(answer) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server
