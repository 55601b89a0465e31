"""Formats of saved replies that providers bring."""

import json
from pathlib import Path

import harness
from harness.data.rows import Prediction
from harness.models.replay import read_replies
from harness.plugins import registry
from harness.provider import Backend


def test_a_providers_format_is_scored_and_other_files_pass_it_by(monkeypatch):
    def read(text, path, dialogues):
        if text != "PERFECT":
            return None
        rounds = [round_ for dialogue in reversed(dialogues) for round_ in dialogue.rounds()]
        return [Prediction(1, r.reference, *r.key) for r in rounds]

    backend = Backend({}, lambda name: False, lambda spec, job: None, reply_format=read)
    monkeypatch.setitem(registry.BACKENDS._registered, "perfect", backend)
    Path("log").write_text("PERFECT")
    run = harness.score("personachat", "log", sample=True, metrics="f1")
    assert run.results.metrics["f1"].value == 1
    Path("log").write_text("Hello.")
    assert [row.reply for row in read_replies(Path("log"))] == ["Hello."]


def test_a_world_log_shows_its_references_without_the_data():
    acts = [{"text": "Hi", "eval_labels": ["Hello"]}, {"text": "Hey"}]
    Path("log.jsonl").write_text(json.dumps({"dialog": [acts]}))
    assert [(r.reply, r.reference) for r in read_replies(Path("log.jsonl"))] == [("Hey", "Hello")]
