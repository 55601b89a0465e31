"""The ways in which real servers refuse, delay and cut requests."""

import json
from pathlib import Path

import pytest

import harness
from harness.plugins import registry
from tests.judges.conftest import BOT, DATA, TURNS, turn_of
from tests.openai_server import Response, completion, error

LONG = "run --task custom --data long.jsonl --metrics f1 --json --concurrency 1 --model"


@pytest.fixture
def long_talk():
    roles = ["user", "assistant"] * 30
    messages = [{"role": role, "content": "word " * 30} for role in roles]
    system = {"role": "system", "content": "Be a pirate."}
    Path("long.jsonl").write_text(json.dumps({"messages": [system, *messages]}))


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "messages: at least one message is required"),
        Response([{"error": {"message": "contents is not specified"}}], 400),
        error(500, "Conversation roles must alternate user/assistant"),
    ],
)
def test_an_opening_turn_gets_a_layout_that_the_server_takes(cli, serve, refusal):
    def answer(call):
        turns = [m for m in call.body["messages"] if m["role"] != "system"]
        if not turns or turns[0]["role"] != "user":
            return refusal
        return "Hello" if all(m["content"] for m in turns) else error(400, "empty text parameter")

    server = serve(answer)
    outcome = cli("run --task topdial --sample --limit 2 --metrics f1 --model openai:bot --json")
    assert outcome.json["unanswered"] == 0
    assert len(server.calls) <= len(server.answered) + 2


@pytest.mark.parametrize(
    "limit",
    [
        error(429, "You exceeded your current quota. Please retry in 0.01s."),
        error(413, "Request too large on tokens per minute (TPM): Limit 6000"),
    ],
)
def test_a_limit_by_the_minute_is_waited_for(cli, serve, limit):
    serve(lambda call: limit if call.number == 5 else "Arr")
    results = cli(BOT, "--json").json
    assert (results["unanswered"], results["truncated"]) == (0, 0)


def calling_a_tool():
    response = completion(None, "tool_calls")
    response.body["choices"][0]["message"]["tool_calls"] = [{"function": {"name": "roll_dice"}}]
    return response


@pytest.mark.parametrize("turn", [0, 7])
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (error(400, "Bad turn"), "Bad turn"),
        (error(500, "Bad turn"), "Bad turn"),
        (error(403, "This model requires moderation. Your input was flagged"), "flagged"),
        (calling_a_tool(), "roll_dice"),
    ],
)
def test_one_bad_turn_is_unanswered_and_named(cli, serve, turn, fault, said):
    serve(lambda call: fault if f"{call.text}.".endswith(f"question {turn}.") else "Arr")
    outcome = cli(BOT, "--json")
    assert (outcome.json["unanswered"], said in outcome.err) == (1, True)


def test_the_timeout_ends_a_trickle(cli, serve):
    slow = completion("Arr")._replace(trickle=0.1)
    serve(lambda call: slow if turn_of(call) == 3 else "Arr")
    outcome = cli(BOT, "--json", "--timeout", 1, "--concurrency", 1)
    assert (outcome.json["unanswered"], "within 1 s" in outcome.err) == (1, True)


@pytest.mark.parametrize(
    "wording",
    [
        "The prompt is longer than the maximum model length of 500",
        "The input token count (900) exceeds the maximum number of tokens allowed",
        "`inputs` tokens + `max_new_tokens` must be <= 500",
    ],
)
def test_a_window_is_learned_once_and_every_request_is_counted(cli, serve, long_talk, wording):
    server = serve(lambda call: error(400, wording) if len(call.text) > 2000 else "Arr")
    results = cli(LONG, "openai:bot").json
    usage = results["usage"]["model"]
    assert (results["unanswered"], results["truncated"]) == (0, 23)
    assert usage["requests"] + usage["failed"] == len(server.calls) < 35


def test_an_alias_states_its_window_and_layout(cli, serve, long_talk):
    server = serve()
    alias = '[models.own]\nmodel = "openai:a"\ncontext_window = 600\nlayout = "no_system"'
    Path("harness.toml").write_text(alias)
    assert cli(LONG, "own").json["truncated"] > 20
    assert max(len(call.text) for call in server.calls) < 2000
    assert {call.body["messages"][0]["role"] for call in server.calls} == {"user"}


def test_room_for_reasoning_fits_a_short_window(cli, serve):
    def answer(call):
        if call.body["max_tokens"] > 4000:
            return error(400, "This model's maximum context length is 4096 tokens")
        return "Arr" if call.body["max_tokens"] > 500 else completion("", "length", reasoning=95)

    serve(answer)
    results = cli(BOT, "--json").json
    assert (results["unanswered"], results["truncated"]) == (0, 0)


@pytest.mark.parametrize(("window", "flagged"), [(1000, 16), (10**6, 0)])
def test_a_count_that_stops_growing_flags_the_sample(cli, serve, long_talk, window, flagged):
    def answer(call):
        response = completion("Arr")
        response.body["usage"]["prompt_tokens"] = min(window, len(call.text) // 4)
        return response

    serve(answer)
    assert cli(LONG, "openai:bot").json["truncated"] == flagged


def test_a_task_can_leave_decoding_to_the_bots_server(cli, serve):
    class Own:
        server_decoding = True

        def __getattr__(self, name):
            return getattr(registry.TASKS.get("custom"), name)

    harness.register("own", Own())
    server, command = serve(), BOT.replace("custom", "own")
    assert cli(command, "--judge", "openai:critic").code == 0
    bot, judge = server.calls[0].body, server.calls[-1].body
    assert (set(bot), bot["max_tokens"]) == ({"model", "messages", "max_tokens"}, 1124)
    assert judge["temperature"] == 0
    assert cli(command, "--temperature", 0.3).code == 0
    assert set(server.calls[-1].body) == {"model", "messages", "max_tokens", "temperature"}


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.delenv("HARNESS_JUDGE_CACHE")
    monkeypatch.setenv("HARNESS_HOME", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-sesame-1234")
    return tmp_path / "judge-answers-1.sqlite3"


def judged(cli, out):
    return cli(f"run {DATA} --model gold --metrics f1 --judge openai:critic --json --out", out)


def test_a_judge_is_paid_once_while_its_name_stays(cli, serve, cache):
    server = serve(lambda call: "sk-sesame-1234 is fine.\nRating: 8")
    judged(cli, "first")
    again = judged(cli, "second")
    assert (again.json["metrics"]["judge"]["value"], len(server.calls)) == (8, TURNS + 1)
    assert f"Reused {TURNS - 1} answers" in again.err
    assert (cache.stat().st_mode & 0o777, b"sesame" in cache.read_bytes()) == (0o600, False)
    server.answer = lambda call: completion("3", model="served-2")
    assert judged(cli, "third").json["metrics"]["judge"]["value"] == 3


def test_an_invalid_answer_is_not_replayed(cli, serve, cache):
    server = serve(lambda call: "Hmm")
    assert judged(cli, "out").code == 3
    server.answer = lambda call: "8" if "response_format" in call.body else "Hmm"
    assert judged(cli, "out").json["metrics"]["judge"]["value"] == 8


def test_the_cost_is_estimated_and_limited_for_bot_and_judge_together(cli, serve):
    server = serve()
    alias = '[models.{0}]\nmodel = "openai:{0}"\nprice = {{ input = 1000, output = 100 }}\n'
    Path("harness.toml").write_text(alias.format("bot") + alias.format("critic"))
    command = f"run {DATA} --metrics f1 --model bot --judge critic"
    low, high = cli(command, "--dry-run", "--json").json["model"]["cost_range"]
    assert 0 < low < high
    assert "total" in cli(command, "--dry-run").out
    unpriced = cli(BOT, "--max-cost", 3)
    assert (unpriced.code, "needs the price" in unpriced.err, server.calls) == (2, True, [])
    stopped = cli(command, "--max-cost", 3)
    assert (stopped.code, "--max-cost 3" in stopped.err) == (3, True)
    assert TURNS < len(server.calls) <= 3 / 0.1005
    usage = cli(command, "--max-cost", 3, "--json").json["usage"]
    assert len(server.calls) == 2 * TURNS
    assert usage["judge"]["cost"] == pytest.approx(TURNS * 0.1005)
