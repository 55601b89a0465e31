import json
import math
from pathlib import Path

import pytest

import harness
from tests.openai_server import Response, completion, echo, error

from .conftest import BOT, DATA, JUDGED, TURNS, turn_of


def refusing(*names, unless=lambda body: False):
    def answer(call):
        for name in names:
            if name in call.body and not unless(call.body):
                return error(400, f"Unsupported parameter: '{name}'.", param=name)
        return "8"

    return answer


def test_a_request_holds_the_history_and_the_decoding_and_no_reference(cli, serve):
    server = serve(lambda call: f" answer {turn_of(call)}\n")
    results = cli(BOT, "--json").json
    assert results["metrics"]["f1"]["value"] == 1
    [body] = [call.body for call in server.calls if turn_of(call) == 1]
    assert [tuple(message.values()) for message in body["messages"]] == [
        ("system", "Be a pirate."),
        ("user", "question 0"),
        ("assistant", "answer 0"),
        ("user", "question 1"),
    ]
    sent = {"temperature": 0.5, "max_tokens": 100, "top_p": 0.75, "top_k": 40}
    assert body.items() >= sent.items()
    assert results["usage"]["model"]["sent"] == [sent | {"seed": 0}]
    shown = json.loads(cli(f"prompts {DATA} --model openai:bot").out.splitlines()[1])
    assert json.loads(shown["prompt"]) == body["messages"]


def test_a_seed_depends_on_the_option_and_the_turn_alone(cli, serve):
    server = serve()

    def seeds(*options):
        server.calls.clear()
        assert cli(BOT, *options).code == 0
        return {turn_of(call): call.body["seed"] for call in server.calls}

    first = seeds()
    assert len(set(first.values())) == TURNS
    assert seeds("--limit", 2).items() < first.items()
    assert not seeds("--seed", 1).items() & first.items()


@pytest.mark.parametrize(
    ("answer", "sent"),
    [
        (refusing("max_completion_tokens", "reasoning_effort"), {"max_tokens", "temperature"}),
        (refusing("max_tokens"), {"max_completion_tokens", "temperature"}),
        (
            refusing("temperature", unless=lambda body: body.get("reasoning_effort") == "none"),
            {"max_tokens", "temperature", "reasoning_effort"},
        ),
        (refusing("max_tokens", "temperature", "reasoning_effort"), {"max_completion_tokens"}),
    ],
)
def test_old_and_reasoning_models_both_judge(cli, serve, answer, sent):
    server, sent = serve(answer), sent | {"response_format"}
    results = cli(JUDGED, "--json").json
    assert results["metrics"]["judge"]["value"] == 8
    assert [set(parameters) for parameters in results["usage"]["judge"]["sent"]] == [sent]
    assert set(server.calls[-1].body) == sent | {"model", "messages"}
    assert len(server.calls) <= TURNS + 4


def test_a_refused_default_is_dropped_openly_and_a_refused_option_is_an_error(cli, serve):
    unexpected = Response({"detail": "Unexpected fields in the request: {'top_k'}"}, 422)
    serve(lambda call: unexpected if "top_k" in call.body else "8")
    outcome = cli(BOT, "--json")
    assert "does not take top_k" in outcome.err
    assert "top_k" not in outcome.json["usage"]["model"]["sent"][0]
    insisted = cli(BOT, "--top-k", 5)
    assert (insisted.code, "top_k" in insisted.err) == (2, True)


def test_the_bots_temperature_does_not_bind_the_judge(cli, serve):
    serve(refusing("temperature", unless=lambda body: body["model"] == "bot"))
    assert cli(BOT, "--judge", "openai:critic", "--temperature", 0).code == 0


def test_an_alias_adds_parameters(cli, serve):
    server = serve()
    Path("harness.toml").write_text(
        '[models.own]\nmodel = "openai:a"\nparameters = {reasoning_effort = "low"}'
    )
    assert cli(f"run {DATA} --model own").code == 0
    assert {call.body["reasoning_effort"] for call in server.calls} == {"low"}


def test_reasoning_that_uses_up_the_limit_gets_more_room(cli, serve):
    def answer(call):
        if call.body["max_tokens"] < 1000:
            return completion("", "length", reasoning=95)
        return completion("Arr", reasoning=600)

    serve(answer)
    results = cli(BOT, "--json").json
    usage = results["usage"]["model"]
    assert (results["unanswered"], results["cut_short"]) == (0, 0)
    assert (usage["requests"], usage["reasoning_tokens"]) == (TURNS + 1, 95 + 600 * TURNS)


def test_a_server_that_is_strict_about_roles_still_gets_the_instruction(cli, serve):
    def answer(call):
        roles = [message["role"] for message in call.body["messages"]]
        if roles != ["user", "assistant"] * (len(roles) // 2) + ["user"]:
            return error(400, "Conversation roles must alternate user/assistant")
        return "Hello"

    server = serve(answer)
    assert cli("run --task topdial --sample --limit 2 --model openai:bot").code == 0
    assert all("Your aim is" in call.body["messages"][0]["content"] for call in server.answered)


def test_an_overlong_context_loses_its_oldest_turns(cli, serve):
    too_long = error(400, "This model's maximum context length is 8 tokens. Lower max_tokens.")
    server = serve(lambda call: too_long if len(call.body["messages"]) > 3 else "Arr")
    assert cli(BOT, "--json").json["truncated"] == TURNS // 2
    [text] = [call.text for call in server.answered if turn_of(call) == 1]
    assert text == "Be a pirate.\nanswer 0\nquestion 1"


def test_cut_refused_and_broken_text_is_what_the_bot_said(cli, serve):
    answers = [completion("Ar", "length"), completion(None, refusal="No."), "", "Arr \ud83d"]
    serve(lambda call: answers[turn_of(call)])
    assert cli(BOT, "--limit", 2, "--out", "out", "--json").json["cut_short"] == 1
    samples = harness.load_run("out").samples.values()
    assert [sample.response for sample in samples] == ["Ar", "No.", "", "Arr ?"]


@pytest.mark.parametrize(
    "failure",
    [completion("ans", "content_filter"), completion(None, "length"), completion(None)],
)
def test_a_reply_that_never_came_is_unscored_not_wrong(cli, serve, failure):
    def answer(call):
        if call.body["model"] == "critic":
            return str(turn_of(call) % 2 + 7)
        return failure if turn_of(call) == 2 else f"answer {turn_of(call)}"

    serve(answer)
    results = cli(f"{BOT},dist1", "--judge", "openai:critic", "--json").json
    assert (results["unanswered"], results["metrics"]["f1"]["value"]) == (1, 1)
    assert {(m["turns"], m["unscored"]) for m in results["metrics"].values()} == {(19, 1)}
    curve = results["metrics"]["judge"]["by_round"]
    assert [(point["turns"], point["value"]) for point in curve] == [(9, 7), (10, 8)]


def test_missing_replies_make_a_run_incomplete_until_they_come(cli, serve):
    server = serve(lambda call: completion(None, "content_filter"))
    outcome = cli(BOT, "--out", "out", "--json")
    assert (outcome.code, json.loads(outcome.out)["metrics"]["f1"]["value"]) == (3, None)
    server.answer = lambda call: "Arr"
    assert cli(BOT, "--out", "out", "--json").json["unanswered"] == 0


def test_a_missing_reply_counts_against_succ_only_where_it_was_due(cli, serve):
    command = "run --task topdial --sample --metrics succ --json --model"
    gold = cli(command, "gold", "--out", "gold").json["metrics"]["succ"]
    assert gold["by_round"][0]["round"] > 1
    serve(lambda call: completion(None) if call.number == 0 else "Hello")
    results = cli(command, "openai:bot").json
    assert (results["unanswered"], results["metrics"]["succ"]["coverage"]) == (1, 1)


@pytest.mark.parametrize("generated", [(" next",), ("\n",), ()])
def test_perplexity_counts_the_reply_and_its_end_alone(cli, serve, generated):
    logprobs = {" answer": -1.0, "\n": -3.0}
    serve(lambda call: echo(call, lambda token: logprobs.get(token, -2.0), generated))
    results = cli(
        f"run {DATA} --model openai:bot --template plain --metrics ppl --out out --json"
    ).json
    assert results["metrics"]["ppl"]["value"] == pytest.approx(math.exp(2))
    assert harness.load_run("out").samples["1", 2].candidate_tokens == [3]
    assert results["usage"]["model"]["uncounted"] == TURNS


def test_likelihoods_use_the_named_tokenizers_template(cli, serve, tiny_model):
    server = serve(echo)
    Path("harness.toml").write_text(f'[models.own]\nmodel = "openai:a"\ntokenizer = "{tiny_model}"')
    assert cli(f"run {DATA} --model own --metrics ppl --limit 1").code == 0
    local = json.loads(cli(f"prompts {DATA} --model", tiny_model).out.splitlines()[0])
    prompt = local["prompt"]
    assert server.calls[0].body["prompt"] == [prompt, prompt + local["continuations"][0]]


def test_likelihoods_never_guess_the_template(cli, serve):
    server = serve(echo)
    outcome = cli(f"{BOT},ppl")
    assert (outcome.code, server.calls) == (2, [])
    assert "--template plain" in outcome.err


def test_hits_at_1_follows_the_servers_preference(cli, serve):
    command = "run --task personachat --sample --limit 1 --model openai:bot --metrics hits@1 --json"
    command += " --template plain"

    def prefer_the_last(call):
        response = echo(call)
        best = response.body["choices"][0]["logprobs"]
        best["token_logprobs"] = [-0.1] * len(best["tokens"])
        return response

    server = serve(prefer_the_last)
    assert cli(command).json["metrics"]["hits@1"]["value"] == 1
    server.answer = echo
    assert cli(command).json["metrics"]["hits@1"]["value"] == 0


@pytest.mark.parametrize(
    "choice",
    [
        {"text": " a"},
        {"text": " a", "logprobs": {"tokens": [" a"], "token_logprobs": [-0.1]}},
        {"text": " a", "logprobs": {"content": [{"token": " a", "logprob": -0.1}]}},
        None,
    ],
)
def test_missing_prompt_logprobs_are_an_error_before_replies_are_paid_for(cli, serve, choice):
    ignoring = Response({"choices": [{"index": i, **(choice or {})} for i in range(2)]})
    server = serve(lambda call: ignoring if choice else error(404, "Not a chat endpoint"))
    outcome = cli(f"{BOT},ppl --template plain")
    assert (outcome.code, len(server.calls)) == (2, 1)
    assert "no prompt log-probabilities" in outcome.err


def test_likelihoods_are_not_asked_of_a_server_by_default(cli, serve):
    server = serve()
    Path("chat.txt").write_text("1 hi\thello\t\tbye|hello\n")
    outcome = cli("run --task personachat --data chat.txt --model openai:bot --json")
    assert "ppl" not in outcome.json["metrics"]
    assert "ppl" in outcome.err
    assert {call.path for call in server.calls} == {"/v1/chat/completions"}
