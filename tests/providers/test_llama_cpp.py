"""Against a real llama.cpp server. HARNESS_LLAMA_SERVER names it, and HARNESS_GGUF a chat model."""

import json
import os
import socket
import subprocess
from pathlib import Path

import httpx2
import pytest
import tenacity

import harness

BINARY, MODEL = map(os.environ.get, ("HARNESS_LLAMA_SERVER", "HARNESS_GGUF"))
pytestmark = pytest.mark.skipif(
    not (BINARY and MODEL), reason="needs HARNESS_LLAMA_SERVER and HARNESS_GGUF"
)


@pytest.fixture(scope="module")
def address():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --offline -t 1 -c 768 -np 1".split()
    with subprocess.Popen([BINARY, "-m", MODEL, *options], stderr=subprocess.DEVNULL) as server:
        try:
            patiently = tenacity.Retrying(
                wait=tenacity.wait_fixed(0.5), stop=tenacity.stop_after_delay(60)
            )
            patiently(lambda: httpx2.get(f"http://127.0.0.1:{port}/health").raise_for_status())
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.fixture(autouse=True)
def served(isolated, address, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", address)


def test_it_replies_within_its_window():
    turns = ["Tell me of the sea. " * 200, "It is wide.", "Is it deep?", "It is."]
    roles = ["system", *["user", "assistant"] * 2]
    messages = [
        {"role": r, "content": t} for r, t in zip(roles, ["Be brief.", *turns], strict=True)
    ]
    Path("long.jsonl").write_text(json.dumps({"messages": messages}))
    run = harness.run("custom", "openai:bot", data="long.jsonl", metrics="f1", max_new_tokens=8)
    too_long, cut = run.samples.values()
    assert "context" in too_long.failure
    assert (bool(cut.response), cut.truncated) == (True, True)


def test_it_judges_and_its_answers_are_reused(monkeypatch):
    monkeypatch.setenv("HARNESS_JUDGE_CACHE", "answers.sqlite3")
    options = {"data": "talks.jsonl", "metrics": "f1", "limit": 1, "judge": "openai:critic"}
    first, second = (harness.run("custom", "gold", out=out, **options).results for out in "ab")
    assert 1 <= first.metrics["judge"].value <= 10
    assert (second.usage["judge"].requests, second.usage["judge"].reused) == (1, 1)
