"""Scripts, user policies and forks, which all drive the one conversation loop."""

import pytest

import harness
from harness.dialogue import Dialogue, Live, Turn
from harness.metric import Measure, Measurement, Metric
from harness.metric.tally import Tally
from harness.provider import Identity, Reply
from harness.task import Dataset


class Counter:
    """Says how many turns it was shown, and the last of them."""

    def __init__(self):
        self.requests = []

    def identity(self):
        return Identity(weights="counter")

    def reply(self, requests, decoding):
        self.requests += requests
        for index, request in enumerate(requests):
            yield index, Reply(f"{len(request.history)} {request.history[-1].text}")


class Quoter:
    def identity(self):
        return Identity(weights="quoter")

    def user_turns(self, requests):
        for index, request in enumerate(requests):
            yield index, Reply(f"<{request.history[-1].text}>" if request.history else "hi")


def prepare_depth(job, options):
    def compute(cases):
        answers = ((sample.forks or {}).get("how deep?") for _, sample in cases)
        return Measurement(Tally.of_scores(a and int(a.split()[0]) for a in answers))

    return Measure("depth", compute, forks=lambda c: ["how deep?"] if c.round.number == 2 else [])


@pytest.fixture
def bot():
    harness.register("depth", Metric("", prepare_depth, needs="forks", bounds=(0, 99)))
    harness.register("counter", counter := Counter())
    return counter


def script(name, *lines):
    return Dialogue(name, "", (), live=Live(len(lines), script=lines))


RECORDED = Dialogue("r", "", tuple(map(Turn, ["user", "agent"] * 2, "abcd", strict=True)))
DATA = Dataset((script("long", "x", "y", "z"), RECORDED, script("short", "w")), "custom")


def test_scripts_of_any_length_run_beside_recorded_dialogues(bot):
    samples = harness.run("custom", "counter", dataset=DATA, metrics="dist1").samples
    assert [s.response for s in samples.values()] == ["1 x", "3 y", "5 z", "1 a", "3 c", "1 w"]
    last = next(request for request in bot.requests if request.key == ("long", 3))
    assert [turn.text for turn in last.history] == ["x", "1 x", "y", "3 y", "z"]
    assert (samples["long", 2].user, samples["long", 2].reference) == ("y", None)


def test_a_policy_plays_the_user_and_sees_the_agents_replies(bot):
    harness.register("quoter", Quoter())
    options = {"sample": True, "limit": 1, "rounds": 2, "metrics": "dist1"}
    run = harness.simulate("personachat", "counter", user="quoter", **options)
    assert [sample.user for sample in run.samples.values()] == ["hi", "<1 hi>"]
    assert "user:quoter" in run.results.metrics["dist1"].signature


def test_a_fork_is_asked_once_and_never_enters_the_conversation(bot):
    run = harness.run("custom", "counter", dataset=DATA, metrics="depth")
    assert run.samples["long", 2].forks == run.samples["r", 2].forks == {"how deep?": "3 how deep?"}
    assert run.samples["long", 3].response == "5 z"
    assert run.samples["r", 2].response is None  # no metric asked for that reply
    assert (run.results.metrics["depth"].value, len(bot.requests)) == (3, 6)
    harness.run("custom", "counter", dataset=DATA, metrics="depth")
    assert len(bot.requests) == 6


def test_saved_replies_cannot_be_forked(bot):
    with pytest.raises(harness.InputError, match="has to ask the model new questions"):
        harness.run("custom", "gold", sample=True, metrics="depth")
