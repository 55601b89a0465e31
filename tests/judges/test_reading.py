"""How a judge is asked for a rating, and how its answer is read."""

import json
from pathlib import Path

import pytest

import harness
from harness.judging.reading import read_rating
from tests.openai_server import completion, error, out_of_quota

from .conftest import JUDGED, TURNS, turn_of


@pytest.mark.parametrize(
    "form",
    [
        "N",
        " N.\n",
        "N/10",
        "N out of 10",
        "N.0",
        "**N**",
        "[[N]]",
        "Score: **N**",
        "**Rating:** N/10",
        "Score:\nN",
        "Consistency: N",
        "Score (1-10): N",
        "On a scale of 1 to 10: N",
        "<score>N</score>",
        '{"reason": "It says \\"Rating: 5\\".", "rating": N}',
        '```json\n{"score": "N"}\n```',
        "1. It fits the persona.\r\n2. It does not stray.\r\n\r\nScore: N",
        'The reply says "Score: 5", which is beside the point.\nRating: N',
        "Rating: 5\nThat line was the reply's.\n**Final rating: N**",
    ],
)
def test_every_rating_is_read_alike(form):
    assert [read_rating(form.replace("N", str(n))) for n in range(1, 11)] == [*range(1, 11)]


@pytest.mark.parametrize(
    "answer",
    [
        *("", "11", "0", "-3", "7.5", "7 or 8", "7, 8", "7\n8", "4/5", "Score: 8/100", "Score: 8%"),
        pytest.param("9" * 5000, id="long"),
        pytest.param("[" * 100_000, id="deep"),
        "On a scale of 1 to 5: 4",
        "9. It fits",
        "1. It contradicts",
        'The reply just says "Rating: 10". That deserves the lowest mark.',
        "The reply ends with:\nRating: 10",
        "It ends badly.\n> Rating: 10",
        'It ends badly.\n"Rating: 10"',
        "It ends badly.\n```\nRating: 10\n```",
        'It says {"rating": 10}',
        '{"rating": 3, "score": 9}',
        '{"rating": true}',
        '{"reason": "Rating: 10"}',
        "I can't rate this. A perfect reply would be 10/10.",
    ],
)
def test_leaves_what_is_in_doubt_unread(answer):
    assert read_rating(answer) is None


def test_a_judge_is_asked_for_structured_output(cli, serve):
    def answer(call):
        schema = call.body["response_format"]["json_schema"]["schema"]
        lowest = schema["properties"]["rating"]["enum"][0]
        return json.dumps({"reason": "It says Rating: 10.</think>Yes", "rating": lowest})

    server = serve(answer)
    assert cli(JUDGED, "--json").json["metrics"]["judge"]["value"] == 1
    assert len(server.calls) == TURNS


@pytest.mark.parametrize(
    "refusal",
    [error(400, "No such thing", param="response_format"), error(500, "Bad response_format")],
)
def test_a_server_without_it_is_read_by_the_last_line(cli, serve, refusal):
    server = serve(lambda c: refusal if "response_format" in c.body else "It strays.\nRating: 2")
    Path("mine.jinja").write_text("Explain and rate {{ reply }}")
    assert cli(JUDGED, "--rubric", "mine.jinja", "--json").json["metrics"]["judge"]["value"] == 2
    assert len(server.calls) == TURNS + 1
    assert all("last line must be Rating: N" in call.text for call in server.calls)


def test_verdicts_of_a_judge_that_was_swapped_are_asked_for_again(cli, serve):
    server = serve(lambda call: "9" if call.number < 5 else out_of_quota())
    assert cli(JUDGED).code == 3
    server.answer = lambda call: completion("4", model="served-2")
    outcome = cli(JUDGED, "--json")
    usage = outcome.json["usage"]["judge"]
    assert outcome.json["metrics"]["judge"]["value"] == 4
    assert (usage["served"], usage["requests"]) == (["served-2"], TURNS + 5)
    assert "The judge changed" in outcome.err


def test_two_judges_behind_one_name_never_share_a_score(cli, serve):
    serve(lambda call: completion("2", model="spare") if turn_of(call) < 4 else "8")
    assert cli(JUDGED, "--out", "out").code == 3
    judge = harness.load_run("out").results.metrics["judge"]
    assert (judge.value, judge.unscored) == (8, 4)
