import os
import signal
import subprocess
import sys
import threading

import pytest

import harness
from harness.remote import dispatch
from tests.openai_server import HANG_UP, Response, error, out_of_quota, rate_limit

from .conftest import BOT, DATA, JUDGED, TURNS, turn_of, write_talks


def test_requests_overlap_up_to_the_limit(cli, serve):
    meeting = threading.Barrier(4, timeout=20)

    def answer(call):
        if 1 <= call.number <= 16:
            meeting.wait()
        return "8"

    server = serve(answer)
    assert cli(JUDGED, "--concurrency", 4).code == 0
    assert server.most_active == 4


def test_only_the_first_round_of_a_simulation_starts_with_a_lone_request(cli, serve):
    dialogues = 4
    meeting = threading.Barrier(dialogues, timeout=20)

    def answer(call):
        if call.number >= 2 * dialogues:
            meeting.wait()
        return "Arr!"

    server = serve(answer)
    command = f"simulate {DATA} --model openai:bot --user openai:mate --metrics dist1 --rounds 3"
    assert cli(command, "--limit", dialogues).code == 0
    assert (len(server.calls), meeting.broken) == (2 * 3 * dialogues, False)


@pytest.mark.parametrize(
    "fault",
    [rate_limit(), error(503, "Busy"), HANG_UP, Response("<html>Proxy</html>"), Response({})],
)
def test_a_passing_fault_is_retried_in_the_open(cli, serve, fault):
    server = serve(lambda call: fault if call.number % 5 == 0 else "8")
    outcome = cli(JUDGED, "--json")
    assert outcome.json["metrics"]["judge"]["value"] == 8
    assert "Retrying in" in outcome.err
    assert outcome.json["usage"]["judge"]["requests"] == TURNS
    assert len(server.calls) == 25


def test_a_rate_limit_narrows_the_flow(cli, serve):
    write_talks([f"answer {number}" for number in range(200)])
    server = serve(lambda call: rate_limit() if server.active > 4 else "8", latency=0.01)
    assert cli(JUDGED).code == 0
    assert len(server.answered) == 200
    assert len(server.calls) < 400


@pytest.mark.parametrize(
    ("fault", "calls"),
    [(rate_limit(), 7), (error(500, "Broken"), 5), (HANG_UP, 5), (rate_limit(3600), 1)],
)
def test_retries_are_bounded(cli, serve, fault, calls):
    server = serve(lambda call: fault)
    outcome = cli(BOT)
    assert (outcome.code, len(server.calls)) == (3, calls)
    assert "same command resumes" in outcome.err


def test_a_slow_server_does_not_look_like_a_hang(cli, serve, monkeypatch):
    monkeypatch.setattr(dispatch, "SILENCE", 0.01)
    serve(latency=0.2)
    outcome = cli(BOT, "--limit", 1)
    assert (outcome.code, "Still waiting" in outcome.err) == (0, True)


def test_a_wrong_key_stops_at_once(cli, serve):
    server = serve(key="right")
    outcome = cli(BOT)
    assert (outcome.code, len(server.calls)) == (2, 1)
    assert "OPENAI_API_KEY" in outcome.err


@pytest.mark.parametrize("command", [BOT, JUDGED])
@pytest.mark.parametrize(("fault", "code"), [(out_of_quota(), 3), (error(401, "Revoked"), 2)])
def test_a_stop_keeps_the_answers_in_flight_and_resumes(cli, serve, command, fault, code):
    server = serve(lambda call: fault if call.number >= 7 else "8", latency=0.05)
    assert cli(command, "--concurrency", 4).code == code
    assert len(server.calls) <= 7 + 4
    server.answer = lambda call: "8"
    [usage] = cli(command, "--json").json["usage"].values()
    assert sorted(map(turn_of, server.answered)) == list(range(TURNS))
    assert usage["requests"] == TURNS


def test_unreadable_answers_are_not_paid_for_again_after_a_stop(cli, serve):
    server = serve(lambda call: "Hmm" if call.number < TURNS + 5 else out_of_quota())
    assert "quota" in cli(JUDGED).err
    server.answer = lambda call: "Hmm"
    assert "incomplete" in cli(JUDGED).err
    assert len(server.answered) == 3 * TURNS


def test_ctrl_c_waits_for_the_answers_in_flight(cli, serve):
    def answer(call):
        if call.number == 4:
            os.kill(os.getpid(), signal.SIGINT)
        return "8"

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        server = serve(answer, latency=0.2)
        outcome = cli(JUDGED, "--concurrency", 4)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, usual)
    assert (outcome.code, "Interrupted" in outcome.err) == (3, True)
    assert 5 <= len(server.answered) < TURNS
    assert cli(JUDGED).code == 0
    assert len(server.calls) == TURNS


def test_a_kill_loses_only_the_request_in_flight(cli, serve):
    def answer(call):
        if call.number == 8:
            process.kill()
        return "8"

    server = serve(answer)
    command = [sys.executable, "-m", "harness", *BOT.split(), "--concurrency", "1"]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    assert process.wait(timeout=60) == -signal.SIGKILL
    assert cli(BOT).code == 0
    assert len(server.calls) == TURNS + 1


def test_it_works_outside_the_main_thread(serve):
    serve()
    runs = []
    thread = threading.Thread(
        target=lambda: runs.append(harness.run("custom", "openai:bot", data="talks.jsonl"))
    )
    thread.start()
    thread.join()
    assert runs[0].results.usage["model"].requests == TURNS
