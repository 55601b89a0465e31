"""lm-eval's API models as providers, and their keys."""

import json
import traceback
from pathlib import Path

import pytest

import harness
from tests.openai_server import Response, Server, completion, error
from tests.tiny import make_tokenizer

KEY = "sk-dummy0123456789abcdefghij"
RUN = "run --task personachat --sample --limit 1 --json --model"


def chat(address, more=""):
    return f"lm-eval:local-chat-completions,model=bot,max_retries=1,base_url={address},{more}"


def completions(server, tokenizer):
    return (
        "lm-eval:local-completions,model=bot,tokenizer_backend=huggingface,"
        f"tokenizer={tokenizer},base_url={server.url}/completions"
    )


def assert_no_key(*texts):
    stored = [f"{f} {f.read_bytes() if f.is_file() else ''}" for f in Path().rglob("*")]
    assert not [text for text in [*texts, *stored] if KEY in text]


def test_a_chat_api_gets_the_whole_history_and_is_never_reused(cli):
    with Server(lambda call: f"reply {len(call.body['messages'])}") as server:
        name = chat(f"{server.url}/chat/completions")
        assert cli(RUN, name, "--dry-run").json["model"]["requests"] > 0
        assert not server.calls
        results = cli(RUN, name).json
        assert "hits@1" not in results["metrics"]
        [first] = Path("runs/personachat").iterdir()
        run = harness.load_run(first)
        said = [sample.response for sample in run.samples.values()]
        assert said == [f"reply {2 * number}" for number in range(1, len(said) + 1)]
        dialogue = run.dialogues[0]
        longest = max((call.body["messages"] for call in server.calls), key=len)
        texts = [dialogue.instruction, *(turn.text for turn in dialogue.turns[:-1])]
        assert [message["content"] for message in longest] == texts
        assert cli(RUN, name).code == 0
        assert len(server.calls) == 2 * len(said)
        refused = cli(RUN, name, "--metrics", "ppl")
        assert (refused.code, "log-probabilities" in refused.err) == (2, True)


def test_a_completions_server_gets_our_tokens_stops_and_seed(cli, models):
    text = Response({"choices": [{"index": 0, "text": " Hello.<|im_start|>user"}]})
    with Server(lambda call: text) as server:
        options = ["--metrics", "f1", "--seed", "5", "--out", "run"]
        assert cli(RUN, completions(server, models["chatml"]), *options).code == 0
    assert {sample.response for sample in harness.load_run("run").samples.values()} == {"Hello."}
    shown = cli("prompts --task personachat --sample --limit 1 --model", models["chatml"]).out
    wanted = [make_tokenizer().encode(json.loads(line)["prompt"]) for line in shown.splitlines()]
    assert sorted(call.body["prompt"][0] for call in server.calls) == sorted(wanted)
    assert all("<|im_end|>" in c.body["stop"] and c.body["seed"] == 5 for c in server.calls)


def test_a_filtered_reply_is_not_scored_as_empty(cli):
    with Server(lambda call: completion(None, finish="content_filter")) as server:
        outcome = cli(RUN, chat(f"{server.url}/chat/completions"))
    assert (outcome.code, json.loads(outcome.out)["metrics"]["f1"]["value"]) == (3, None)


@pytest.mark.parametrize("echoes", [True, False])
def test_likelihoods_need_a_server_that_echoes(cli, tiny_model, echoes):
    def answer(call):
        count = len(call.body["prompt"][0]) * echoes + 1
        logprobs = {"token_logprobs": [-2.0] * count, "top_logprobs": [{"a": -1.0}] * count}
        return Response({"choices": [{"index": 0, "logprobs": logprobs}]})

    with Server(answer) as server:
        outcome = cli(RUN, completions(server, tiny_model), "--metrics", "ppl")
    if echoes:
        assert outcome.json["metrics"]["ppl"]["value"] == pytest.approx(7.389056)  # e squared
    else:
        assert (outcome.code, "ignored `echo`" in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize(
    "arguments",
    [
        "auth_token={key}",
        "api_key='{key}'",
        "token={key}",
        "token={key}" + "0" * 300,
        "header={{Authorization:{key}}}",
        "unheard_of={key}",
        "{key}",
        "auth_token=env:{key}",
        "base_url=http://me:{key}@{host}/v1",
        "base_url=http://{host}/v1?code={key}",
        "base_url=http://{host}/{key}/v1",
    ],
)
@pytest.mark.parametrize("role", ["--model", "--model gold --judge"])
def test_a_key_in_the_name_is_refused_and_goes_nowhere(cli, arguments, role):
    with Server() as server:
        arguments = arguments.format(key=KEY, host=f"127.0.0.1:{server.server_port}")
        name = f"lm-eval:local-chat-completions,model=bot,{arguments}"
        outcome = cli(f"run --task light_seen --sample {role}", name)
    assert (outcome.code, server.calls) == (2, [])
    assert_no_key(outcome.out, outcome.err)


@pytest.mark.parametrize("works", [True, False])
@pytest.mark.parametrize("place", ["address", "header", "default"])
def test_a_key_from_the_environment_reaches_only_the_server(cli, monkeypatch, place, works):
    def answer(call):
        return "Hello" if works else error(401, f"Bad key: {call.path} {dict(call.headers)}")

    with Server(answer) as server:
        address = f"{server.url}/chat/completions"
        variable, value, name = {
            "address": ("BOT", f"{address}?code={KEY}", chat("env:BOT")),
            "header": ("BOT", json.dumps({"X-Key": KEY}), chat(address, "header=env:BOT")),
            "default": ("OPENAI_API_KEY", KEY, chat(address)),
        }[place]
        monkeypatch.setenv(variable, value)
        outcome = cli(RUN, name)
        assert outcome.code == (0 if works else 3), outcome.err
        assert KEY in server.calls[0].path + str(server.calls[0].headers)
        assert_no_key(outcome.out, outcome.err)
        if not works:
            assert "Bad key" in outcome.err
            with pytest.raises(harness.RunError) as caught:
                harness.run("personachat", name, sample=True)
            assert_no_key("".join(traceback.format_exception(caught.value)))
