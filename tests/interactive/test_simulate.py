"""Simulated runs, with scripted models and a server on loopback."""

import re
from pathlib import Path

import pytest

import harness
from harness.provider import Reply
from harness.simulation.user import CUE
from tests.interactive.conftest import number, simulate
from tests.openai_server import completion, error, out_of_quota

COMMAND = "simulate --task topdial --sample --rounds 3 --metrics target_reached,dist1"


@pytest.fixture
def host(model):
    return model("host", lambda request: f"answer {request.key[1]} in {request.key[0]}")


def test_each_side_goes_on_from_what_was_really_said(host, guest):
    run = simulate("host", limit=2)
    said = ["answer 1 in sample_01", "question 2", "answer 2 in sample_01", "question 3"]
    asked, mirrored = ({r.key: r for r in m.requests}["sample_01", 3] for m in (host, guest))
    assert asked.history == tuple(zip(["agent", "user"] * 2, said, strict=True))
    assert mirrored.history == tuple(zip(["user", "agent", "user"], said, strict=False))
    assert [request.key[1] for request in host.requests] == [1, 1, 2, 2, 3, 3]
    assert run.samples["sample_01", 3].response == "answer 3 in sample_01"
    assert [s.user for s in run.samples.values()] == [None, "question 2", "question 3"] * 2
    assert {sample.reference for sample in run.samples.values()} == {None}
    run.verify()


def test_topdials_user_has_the_profile_and_traits_and_never_the_target(host, guest):
    simulate("host")
    targets = {request.key[0]: request.brief.target.topic for request in host.requests}
    for request in guest.requests:
        assert targets[request.key[0]] not in repr(request)
    instruction = next(r.instruction for r in guest.requests if r.key[0] == "sample_01")
    assert all(fact in instruction for fact in ("Mira", "Student", "blunt and sceptical"))
    Path("peek.jinja").write_text("{{ target.topic }}")
    with pytest.raises(harness.InputError, match="'target' is undefined"):
        simulate("host", user_instructions="peek.jinja", out="peek")


def test_lights_user_is_the_other_character(host, guest):
    fields = simulate("host", "light_seen", limit=1).dialogues[0].brief.fields
    assert fields["user"]["persona"] in guest.requests[0].instruction
    assert fields["agent"]["persona"] not in guest.requests[0].instruction
    assert [request.history[0] for request in guest.requests] == [CUE] * 3


@pytest.mark.parametrize("task", ["personachat", "custom"])
def test_other_data_gets_a_plain_partner(task, host, guest):
    dialogue = simulate("host", task, limit=1).dialogues[0]
    assert "ordinary person" in guest.requests[0].instruction
    assert not [fact for fact in dialogue.brief.persona if fact in repr(guest.requests)]


def reaches(request):
    """Dialogues 1 to 3 name the target in round 1, and 4 to 6 in rounds 3 and 4."""
    due = [1] if number(request) <= 3 else [3, 4] if number(request) <= 6 else []
    return f"Try {request.brief.target.topic.upper()}!" if request.key[1] in due else "Hello."


def test_the_share_that_reach_the_target_and_the_round(model, guest):
    model("host", reaches)
    found = simulate("host", rounds=4, metrics=None).results
    assert set(found.metrics) == {"target_reached", "recall", "in_character", "dist1", "dist2"}
    reached = found.metrics["target_reached"]
    assert reached.low < reached.value == 0.5 < reached.high
    assert [point.value for point in reached.by_round] == [0.25, 0.25, 0.5, 0.5]
    when = reached.parts["target_round"]
    assert (when.value, when.turns) == (2.0, 6)
    assert all("|user:guest@guest-weights|" in m.signature for m in found.metrics.values())


@pytest.mark.parametrize(
    "turn", ["", " \n", Reply("", failure="Filtered."), Reply("I will not.", refused=True)]
)
def test_a_failed_user_turn_is_neither_a_success_nor_a_failure(turn, model, cli):
    host = model("host", reaches)
    model("guest", lambda r: turn if number(r) in (1, 12) and r.key[1] == 2 else "Go on.")
    outcome = cli(f"{COMMAND} --model host --user guest --out run")
    assert outcome.code == 3
    assert "2 dialogues are incomplete" in outcome.err
    assert "The simulated user" in outcome.err
    results = harness.load_run("run").results
    reached = results.metrics["target_reached"]
    assert (reached.value, reached.coverage) == (5 / 10, 10 / 12)
    assert (results.incomplete_dialogues, results.metrics["dist1"].unscored) == (2, 4)
    assert [r.key[1] for r in host.requests if number(r) == 1] == [1]

    model("guest", lambda request: "Go on.")
    again = cli(f"{COMMAND} --model host --user guest --out run --json").json
    assert (again["metrics"]["target_reached"]["value"], again["incomplete_dialogues"]) == (0.5, 0)
    assert len(host.requests) == 36


def test_a_user_that_never_speaks_gives_no_score(model, host, cli):
    model("guest", lambda request: "")
    assert cli(f"{COMMAND} --model host --user guest --out run").code == 3
    assert harness.load_run("run").results.metrics["target_reached"].value is None


@pytest.mark.parametrize("stop", [0, 2, 4, 7, 9])
def test_an_interrupted_run_repeats_no_turn(stop, model):
    turns = []

    def speak(request):
        if len(turns) == limit:
            raise KeyboardInterrupt
        turns.append(request)
        return f"after {len(request.history)} turns and {request.history[-1:]}"

    model("host", speak)
    model("guest", speak)
    limit = stop
    with pytest.raises(KeyboardInterrupt):
        simulate("host", limit=2)
    limit = None
    resumed = simulate("host", limit=2)
    assert len(turns) == 10
    whole = simulate("host", limit=2, out="whole")
    assert (resumed.samples, resumed.results) == (whole.samples, whole.results)


@pytest.mark.parametrize(
    "change",
    [{"user": "host"}, {"rounds": 2}, {"user_temperature": 0}, {"user_instructions": "own.jinja"}],
)
def test_another_simulator_is_another_run(change, host, guest):
    Path("own.jinja").write_text("Be {{ user_name }}.")
    first, second = (simulate("host", out=None, **keywords) for keywords in ({}, change))
    assert first.path != second.path
    assert first.results.metrics["dist1"].signature != second.results.metrics["dist1"].signature
    with pytest.raises(harness.InputError, match="different users"):
        harness.compare(first, second)


def test_an_api_user_and_judge(host, serve, cli):
    def answer(call):
        if call.body["model"] == "critic":
            return "7"
        return out_of_quota() if call.number == 3 else completion("Tell me more.")

    server = serve(answer)
    command = f"{COMMAND} --limit 2 --model host --user openai:guest --judge openai:critic --json"
    estimate_usage = cli(command, "--dry-run").json
    assert {name: usage["requests"] for name, usage in estimate_usage.items()} == {
        "simulator": 4,
        "judge": 6,
    }
    assert cli(command).code == 3
    results = cli(command).json
    assert results["usage"]["simulator"]["requests"] == 4
    assert [point["value"] for point in results["metrics"]["judge"]["by_round"]] == [7, 7, 7]
    assert len(server.answered) == 10
    judged = [
        call.text for call in server.answered if "answer 2 in sample_01\n</reply>" in call.text
    ]
    assert "<agent>answer 1 in sample_01</agent>\n<user>Tell me more.</user>" in judged[0]

    cli(command)  # the user may have been redeployed, so its turns serve no new run
    assert len(server.answered) == 20


@pytest.mark.parametrize("status", [400, 500])
def test_a_turn_that_a_server_keeps_failing_ends_one_dialogue(status, host, serve):
    serve(lambda call: error(status, "No luck") if "Mira" in call.text else "Go on.")
    run = simulate("host", user="openai:guest", limit=3)
    assert (run.results.incomplete_dialogues, run.results.unanswered) == (1, 2)
    assert "No luck" in run.samples["sample_01", 3].failure


def test_a_server_that_is_down_stops_the_run_and_ends_no_dialogue(host, serve):
    serve(lambda call: error(500, "Down") if call.number > 1 else "Go on.")
    with pytest.raises(harness.RunError, match="resumes"):
        simulate("host", user="openai:guest", limit=3)
    assert not [sample for sample in harness.load_run("host").samples.values() if sample.failure]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model host", "--user"),
        ("--model gold --user guest", "gold cannot write new replies"),
        ("--model host --user gold", "gold cannot write new replies"),
        ("--model host --user guest --metrics f1", "needs reference replies"),
        ("--model host --user guest --metrics succ", "needs references"),
        ("--model host --user guest --rounds 0", "rounds"),
        ("--model host --user guest --task custom", "needs a target topic"),
    ],
)
def test_bad_input_is_refused_before_any_work(arguments, message, host, guest, cli):
    command = COMMAND
    for flag in re.findall(r"--\w+", arguments):  # a flag is given once
        command = re.sub(rf"{flag} \S+", "", command)
    outcome = cli(f"{command} {arguments}")
    assert (outcome.code, host.requests, guest.requests) == (2, [], [])
    assert message in outcome.err
