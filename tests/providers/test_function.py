import asyncio
import json
import sqlite3
import subprocess
import sys
import threading
import time
from collections import defaultdict
from pathlib import Path

import pytest

import harness
from harness.errors import InputError
from tests.judges.conftest import DATA, TURNS

OPTIONS = {"data": "talks.jsonl", "metrics": "f1"}


def right(messages):
    return messages[-1]["content"].replace("question", "answer")


def simulate(bot, **options):
    defaults = {"data": "talks.jsonl", "metrics": "dist1", "limit": 3, "rounds": 3}
    return harness.simulate("custom", bot, user=lambda messages: "And then?", **defaults | options)


def test_a_function_is_called_on_the_callers_thread_and_may_judge():
    database = sqlite3.connect(":memory:")

    def bot(messages):
        assert messages[0] == {"role": "system", "content": "Be a pirate."}
        return database.execute("SELECT ?", [right(messages)]).fetchone()[0]

    metrics = harness.run("custom", bot, judge=lambda messages: "7", **OPTIONS).results.metrics
    database.close()
    assert (metrics["f1"].value, metrics["judge"].value) == (1, 7)


def test_an_async_function_works_inside_a_running_loop():
    async def bot(messages):
        await asyncio.sleep(0)
        return right(messages)

    async def notebook():
        return harness.run("custom", bot, **OPTIONS)

    assert asyncio.run(notebook()).results.metrics["f1"].value == 1


def test_calls_overlap_when_a_concurrency_is_given():
    meeting = threading.Barrier(2, timeout=20)
    run = harness.run("custom", lambda m: (meeting.wait(), right(m))[1], concurrency=2, **OPTIONS)
    assert run.results.metrics["f1"].value == 1


async def block_the_loop():
    time.sleep(5)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda: {}["lost"], "raised KeyError: 'lost' (test_function.py, line"),
        (lambda: sys.exit(1), "raised SystemExit"),
        (lambda: None, "returned None"),
        (lambda: " ", "returned no text"),
        (lambda: threading.Event().wait(), "did not return within 0.5 s"),
        (block_the_loop, "did not return within 0.5 s"),
    ],
)
def test_a_failure_loses_one_conversation(fault, said):
    calls = []

    def bot(messages):
        calls.append(messages)
        return fault() if len(calls) == 4 else "Arr"

    run = simulate(bot, timeout=0.5)
    lost = {key: sample.failure for key, sample in run.samples.items() if sample.failure}
    assert list(lost) == [("1", 2), ("1", 3)]
    assert ":bot" in lost["1", 2]
    assert said in lost["1", 2]


def test_a_session_gets_whole_conversations_even_across_an_interruption():
    heard, stop = defaultdict(list), [5]

    def bot(messages, session):
        if sum(map(len, heard.values())) in stop:
            raise KeyboardInterrupt
        heard[session].append(len(messages))
        return f"reply {len(heard[session])}"

    with pytest.raises((KeyboardInterrupt, harness.errors.RunError)):
        simulate(bot, out="out")
    stop.clear()
    run = simulate(bot, out="out")
    assert sorted(heard.values()) == [[2], [2, 4], [2, 4], *[[2, 4, 6]] * 3]
    assert all(sample.response == f"reply {key[1]}" for key, sample in run.samples.items())


def test_a_session_is_never_given_a_recorded_history():
    with pytest.raises(InputError, match="keeps its own history"):
        harness.run("custom", lambda messages, session: pytest.fail("called"), **OPTIONS)


def test_annotations_may_name_what_only_a_type_checker_imports(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("typed.py").write_text(
        "class Bot:\n    client: Client\n"
        "    def reply(self, messages: list[Message]) -> Text:\n        return 'Arr.'\n"
        "reply = Bot().reply"
    )
    assert cli(f"run {DATA} --metrics f1 --model python:typed.py:reply").code == 0


def test_an_edited_function_lends_no_replies(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    source = "SAY = {{'word': '{}'}}\ndef reply(m):\n    return SAY['word'] if len(m) < 3 else {}"
    command = f"run {DATA} --metrics f1 --model python:bot.py:reply"
    Path("bot.py").write_text(source.format("old", None))
    assert cli(command, "--out", "out").code == 3
    Path("bot.py").write_text(source.format("new", None))
    assert "different run" in cli(command, "--out", "out").err


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("bot.py", "python:bot.py:reply"),
        ("gone.py:reply", "does not exist"),
        ("bot.py:repyl", "Did you mean reply"),
        ("bot.py:two", "must take (messages)"),
        ("no_such.module:reply", "ModuleNotFoundError"),
    ],
)
def test_a_bad_name_is_explained(cli, monkeypatch, name, said):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("bot.py").write_text("def reply(messages): ...\ndef two(messages, more): ...")
    outcome = cli(f"run {DATA} --metrics f1 --model python:{name}")
    assert (outcome.code, said in outcome.err) == (2, True), outcome.err


def test_noise_and_a_hang_spoil_neither_the_json_nor_the_exit():
    Path("bot.py").write_text(
        "import asyncio, os, time\nprint('loading')\nasync def reply(messages):\n"
        "    os.write(1, b'noise')\n    if messages[-1]['content'] == 'question 3':\n"
        "        await asyncio.to_thread(time.sleep, 1000)\n    return 'Arr'"
    )
    command = f"-m harness run {DATA} --metrics f1 --model python:bot:reply --timeout 1 --json"
    done = subprocess.run([sys.executable, *command.split()], capture_output=True, timeout=120)
    assert json.loads(done.stdout)["metrics"]["f1"]["turns"] == TURNS - 1
