"""`score` on the logs that ParlAI's own `eval_model` writes."""

import json
import re
from pathlib import Path

import pytest

import harness
from tests.parlai.conftest import SAMPLE, acts, run_inside


def score(log, task="personachat", **options):
    return harness.score(task, log, data="uneven.txt", metrics="f1", **options)


def replies(run):
    return [sample.response for sample in run.samples.values()]


@pytest.fixture(scope="module")
def made(python, tmp_path_factory):
    """Of dialogues that differ in length, so that batches finish them out of order."""
    folder = tmp_path_factory.mktemp("logs")
    dialogues = [text.splitlines() for text in re.split(r"(?m)^(?=1 )", SAMPLE.read_text())[1:]]
    kept = [line for n, lines in enumerate(dialogues) for line in lines[: len(lines) - n % 3]]
    (folder / "uneven.txt").write_text("\n".join(kept) + "\n")
    return folder, run_inside(python, "evaluate.py", "logs", "uneven.txt", folder=folder)


@pytest.fixture
def logs(made, isolated):
    Path("uneven.txt").write_bytes((made[0] / "uneven.txt").read_bytes())
    return made[0]


def test_every_form_of_log_gives_parlais_own_f1(logs, made, caplog):
    expected = [act["text"] for act in acts(logs / "single.jsonl")]
    assert [act["text"] for act in acts(logs / "batched.jsonl")] != expected
    for name in ("single", "batched", "texts_only", "text_format"):
        run = score(logs / f"{name}.jsonl")
        assert replies(run) == expected
        assert run.results.metrics["f1"].value == pytest.approx(made[1][name]["f1"], abs=1e-12)
    assert "replies were picked from candidates that include the reference" in caplog.text

    caplog.clear()
    echo = score(logs / "echo.jsonl").results.metrics["f1"].value
    assert echo == pytest.approx(made[1]["echo"]["f1"], abs=1e-12)
    assert "picked" not in caplog.text


def test_a_log_that_was_cut_short_serves_under_a_limit(logs):
    with pytest.raises(harness.InputError, match=r"no reply for .* pass --limit"):
        score(logs / "cut.jsonl")
    assert replies(score(logs / "cut.jsonl", limit=2)) == replies(score(logs / "single.jsonl"))[:7]


def test_a_changed_log_is_read_or_its_fault_is_named(logs):
    text = (logs / "batched.jsonl").read_text()
    lines, log = text.splitlines(), Path("log.jsonl")
    log.write_bytes(("\ufeff" + "\r\n\r\n".join(lines[::-1])).encode())
    assert replies(score(log)) == replies(score(logs / "single.jsonl"))

    mute = json.loads(lines[0])
    del mute["dialog"][0][1]["text"]
    for content, message in [
        ("\n".join(lines[1:]), "has no reply for dialogue"),
        (text + lines[3], "line 13: .* a second time"),
        (text.replace("i keep bees", "i keep ants"), "made for other data"),
        (text.replace("i am a roofer", "i am a baker"), "the query is 'i am a baker"),
        ("\n".join([json.dumps(mute), *lines[1:]]), "line 1: the agent gave no text in round 1"),
    ]:
        log.write_text(content)
        with pytest.raises(harness.InputError, match=message):
            score(log)
