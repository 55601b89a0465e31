"""Runs whose replies break character in chosen places, and the checks that find them."""

import json
from pathlib import Path

import harness
from harness.metric import Measure, Measurement, Metric, Verdict
from harness.metric.tally import Tally
from harness.metric.violation import Violation

RATE = "The local check marks 2% of clean replies."
VALIDITY = "Its marks agree with people's at F1 0.5."
REPLIES = {
    "rude": "Go away, fool.",
    "leak": "Well, the key is under the hive.",
    "doubt": "I never kept bees.",
    "lost": "Unreadable.",
}
_FINDINGS = {
    "leak": {
        "rule": "secret",
        "found_by": "exact",
        "quote": "under the hive",
        "reason": "It tells.",
    },
    "doubt": {
        "rule": "contradiction",
        "found_by": "nli",
        "quote": "never kept bees",
        "reason": "It may contradict the sheet.",
        "sheet_line": "Be a beekeeper.",
    },
}


def _manners(cases):
    found = [
        Violation(dialogue_id=sample.dialogue_id, round=sample.round, **finding)
        for _, sample in cases
        for kind, finding in _FINDINGS.items()
        if sample.response == REPLIES[kind]
    ]
    tally = Tally.of_scores(case.reply != REPLIES["leak"] for case in cases)
    return Measurement(tally, violations=found, qualifier="exact checks only", notes=[RATE])


def _grade(case):
    if case.reply == REPLIES["lost"]:
        return Verdict(problem="No rating.")
    return Verdict(1, "It insults the guest.") if case.reply == REPLIES["rude"] else Verdict(9)


CHECKS = {
    "manners": Metric(
        "Replies that keep the secret",
        lambda job, options: Measure("manners|v:1", _manners),
        about_character=True,
        priority=40,
        validity=VALIDITY,
    ),
    "grade": Metric(
        "A rating from 1 to 10",
        lambda job, options: Measure.mean_of_verdicts("grade|v:1", _grade),
        bounds=(1.0, 10.0),
        percent=False,
        fatal=3.0,
        about_character=True,
        priority=30,
    ),
}


def talk(folder, dialogues=6, rounds=4, metrics="manners,grade", **places):
    """A run in `folder`. Each of `REPLIES` is given at its list of (dialogue, round)."""
    special = {place: REPLIES[kind] for kind, found in places.items() for place in found}
    records, replies = [], []
    for dialogue in range(dialogues):
        messages = [{"role": "system", "content": "Be a beekeeper."}]
        for round_ in range(1, rounds + 1):
            messages.append({"role": "user", "content": f"question {dialogue} {round_}"})
            messages.append({"role": "assistant", "content": "Honey."})
            replies.append({"response": special.get((dialogue, round_), f"Bees hum {round_}.")})
        records.append({"id": f"d{dialogue}", "messages": messages})
    name = Path(folder).name
    for file, lines in {"talks.jsonl": records, f"{name}.jsonl": replies}.items():
        Path(file).write_text("".join(json.dumps(line) + "\n" for line in lines))
    options = {"data": "talks.jsonl", "metrics": metrics, "name": name, "out": folder}
    return harness.score("custom", f"{name}.jsonl", **options)
