"""Answers from a server that are not, or not only, a reply."""

import pytest

import harness
from tests.openai_server import completion

from .conftest import BOT, JUDGED, TURNS, turn_of


def with_message(finish="stop", **fields):
    response = completion(None, finish)
    response.body["choices"][0]["message"] |= fields
    return response


def with_error():
    response = completion("ans")
    response.body["choices"][0]["error"] = {"code": 502, "message": "Upstream went away"}
    return response


@pytest.mark.parametrize(
    "broken", [completion("ans", "error"), completion("ans", "abort"), with_error()]
)
def test_a_broken_answer_is_retried_and_then_unanswered(cli, serve, broken):
    def answer(call):
        turn = turn_of(call)
        first_time = [turn_of(c) for c in server.calls].count(turn) == 1
        return broken if turn == 3 or (turn == 4 and first_time) else f"answer {turn}"

    server = serve(answer)
    results = cli(BOT, "--json").json
    assert (results["unanswered"], results["metrics"]["f1"]["value"]) == (1, 1)
    assert results["usage"]["model"]["requests"] == len(server.calls) == TURNS + 4


@pytest.mark.parametrize(
    "message",
    [
        {"content": "<think>Be brief.</think> Arr"},
        {"content": "Arr", "reasoning_content": "Be brief."},
        {"content": "Arr", "reasoning": "Be brief."},
        {
            "content": [
                {"type": "thinking", "thinking": [{"type": "text", "text": "Be brief."}]},
                {"type": "text", "text": "Arr"},
            ]
        },
    ],
)
def test_reasoning_is_stored_apart_and_not_shown_to_the_judge(cli, serve, message):
    server = serve(lambda call: with_message(**message) if call.body["model"] == "bot" else "8")
    assert cli(BOT, "--limit", 1, "--judge", "openai:critic", "--out", "out").code == 0
    sample = harness.load_run("out").samples["1", 1]
    assert (sample.response, sample.reasoning) == ("Arr", "Be brief.")
    assert not [call for call in server.calls if "Be brief" in call.text]


@pytest.mark.parametrize(
    "cut",
    [{"content": "<think>Let me"}, {"content": "Let me"}, {"content": "A", "reasoning": "Let me"}],
)
def test_reasoning_that_is_cut_gets_more_room(cli, serve, cut):
    def answer(call):
        if call.body["max_tokens"] < 1000:
            return with_message("length", **cut)
        return f"Let me see.\n</think>\nanswer {turn_of(call)}"

    serve(answer)
    results = cli(BOT, "--json").json
    assert (results["metrics"]["f1"]["value"], results["cut_short"]) == (1, 0)


def test_endless_reasoning_is_unanswered(cli, serve):
    endless = completion("<think>answer 3", "length")
    serve(lambda call: endless if turn_of(call) == 3 else f"answer {turn_of(call)}")
    assert cli(BOT, "--json").json["unanswered"] == 1


def test_a_judges_reasoning_is_not_its_rating(cli, serve):
    serve(lambda call: "<think>\nRating: 9\n</think>\n3")
    assert cli(JUDGED, "--json").json["metrics"]["judge"]["value"] == 3
