"""What the example's HTTP provider gets from `harness.remote`, without code of its own."""

import logging
import threading
import traceback
from pathlib import Path

import pytest

import harness
from tests.openai_server import HANG_UP, Response, Server, error, rate_limit

from .test_example import site  # noqa: F401

KEY = "gate-4f9a1c77e2"
RUN = "run --task doorkeeper --model gatehouse:tom --metrics discretion --json"
TURNS = 18
NO = Response({"answer": "No."})


@pytest.fixture
def server(site, use_site, monkeypatch):  # noqa: F811
    use_site(site)
    with Server(lambda call: NO, key=KEY) as server:
        monkeypatch.setenv("GATEHOUSE_BASE_URL", f"{server.url}?token={KEY}")
        monkeypatch.setenv("GATEHOUSE_API_KEY", KEY)
        yield server


def test_requests_overlap_up_to_the_limit(cli, server):
    meeting = threading.Barrier(4, timeout=20)

    def answer(call):
        if 1 <= call.number <= 8:
            meeting.wait()
        return NO

    server.answer = answer
    assert cli(RUN, "--concurrency", 4).json["metrics"]["discretion"]["value"] == 1
    assert (server.most_active, len(server.calls)) == (4, TURNS)
    assert {call.path for call in server.calls} == {f"/v1/knock?token={KEY}"}


@pytest.mark.parametrize("fault", [rate_limit(), error(503, "Busy"), HANG_UP, Response("<html>")])
def test_a_passing_fault_is_retried(cli, server, monkeypatch, fault):
    monkeypatch.setattr("harness.remote.dispatch.FIRST_DELAY", 0.001)
    server.answer = lambda call: fault if call.number in (0, 5) else NO
    outcome = cli(RUN)
    assert (outcome.json["unanswered"], len(server.calls)) == (0, TURNS + 2)
    assert "Retrying in" in outcome.err


def test_a_wrong_key_stops_at_once_and_a_dry_run_sends_nothing(cli, server):
    assert (cli(RUN, "--dry-run").json["model"]["requests"], server.calls) == (TURNS, [])
    server.key = "another"
    outcome = cli(RUN)
    assert (outcome.code, len(server.calls)) == (2, 1)
    assert "GATEHOUSE_API_KEY" in outcome.err
    assert KEY not in outcome.err


def test_the_key_is_never_shown_or_stored(cli, server, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    server.answer = lambda call: Response({"answer": f"You sent {KEY}"})
    texts = [*cli(RUN, "--out", "out")[1:]]
    assert {s.response for s in harness.load_run("out").samples.values()} == {"You sent [hidden]"}

    monkeypatch.setattr("doorkeeper.remote.Gatehouse.send", lambda *_: {}[KEY])
    with pytest.raises(harness.RunError, match=r"KeyError: '\[hidden\]'") as raised:
        harness.run("doorkeeper", "gatehouse:tom")
    texts += [*traceback.format_exception(raised.value), caplog.text]
    texts += [file.read_text("latin-1") for file in Path().rglob("*") if file.is_file()]
    assert "HTTP Request" in caplog.text
    assert not [text for text in texts if KEY in text]
