import json
import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.remote import dispatch
from tests.openai_server import Server

TURNS = 20
DATA = "--task custom --data talks.jsonl"
JUDGED = f"run {DATA} --model gold --metrics f1 --judge openai:critic"
BOT = f"run {DATA} --model openai:bot --metrics f1"


def write_talks(replies):
    """Dialogues of two rounds each, with these references."""
    lines = []
    for start in range(0, len(replies), 2):
        messages = [{"role": "system", "content": "Be a pirate."}]
        for number, reply in enumerate(replies[start : start + 2], start):
            messages.append({"role": "user", "content": f"question {number}"})
            messages.append({"role": "assistant", "content": reply})
        lines.append(json.dumps({"messages": messages}) + "\n")
    Path("talks.jsonl").write_text("".join(lines))


def turn_of(call):
    """The number of the turn that a request is about."""
    return int(call.text.rpartition("question ")[2].split("<")[0])


@pytest.fixture(autouse=True)
def talks(isolated, monkeypatch):
    monkeypatch.setattr(dispatch, "FIRST_DELAY", 0.001)
    monkeypatch.setattr(dispatch, "_TICK", 0.005)
    write_talks([f"answer {number}" for number in range(TURNS)])


@pytest.fixture
def serve(talks, monkeypatch):
    """Starts a server. The first of a test becomes the default one."""
    with ExitStack() as stack:

        def start(*arguments, **keywords):
            server = stack.enter_context(Server(*arguments, **keywords))
            if "OPENAI_BASE_URL" not in os.environ:
                monkeypatch.setenv("OPENAI_BASE_URL", server.url)
            return server

        yield start
