import shutil
from pathlib import Path

import pytest

import harness
from tests.openai_server import completion, out_of_quota

from .conftest import BOT, DATA, JUDGED, TURNS, turn_of

JUDGE = ("--judge", "openai:critic")


def right(call):
    return f"answer {turn_of(call)}"


def f1(outcome):
    return outcome.json["metrics"]["f1"]["value"]


def test_a_new_run_asks_the_bot_that_is_there_now(cli, serve):
    server = serve(right)
    assert f1(cli(BOT, "--json")) == 1
    server.answer = lambda call: "swapped"
    assert f1(cli(BOT, "--json")) == 0
    first, _ = sorted(Path("runs/custom").iterdir())
    assert harness.load_run(first).results.metrics["f1"].value == 1
    shutil.rmtree(first)
    assert f1(cli(BOT, "--json")) == 0
    assert len(server.calls) == 3 * TURNS


@pytest.mark.parametrize("verdict", [out_of_quota(), "unreadable"])
def test_a_run_that_its_judge_failed_lends_no_replies_to_another(cli, serve, verdict):
    server = serve(lambda call: verdict if call.body["model"] == "critic" else right(call))
    assert cli(BOT, *JUDGE).code == 3
    server.answer = lambda call: "5"
    assert f1(cli(BOT, "--json")) < 0.1
    assert f1(cli(BOT, *JUDGE, "--json")) < 0.1


def test_a_resumed_run_says_so_and_shows_a_change_of_model(cli, serve):
    server = serve(lambda call: "Arr" if call.number < 5 else out_of_quota())
    assert cli(BOT).code == 3
    server.answer = lambda call: completion("Arr", model="served-2")
    outcome = cli(BOT)
    assert "If the model has changed" in outcome.err
    assert "changed during this run" in outcome.err


def test_a_finished_run_can_be_scored_anew_but_not_repeated_or_extended(cli, serve):
    server, bot = serve(right), BOT.replace("--metrics", "--template plain --metrics")
    assert cli(bot, "--out", "out").code == 0
    server.answer = lambda call: "8"
    for command in (bot, f"{bot},ppl"):
        refused = cli(command, "--out", "out")
        assert (refused.code, "finished run" in refused.err) == (2, True)
    judged = cli(bot, *JUDGE, "--out", "out", "--json")
    assert f1(judged) == 1
    assert {call.body["model"] for call in server.calls[TURNS:]} == {"critic"}
    usage = cli(f"{bot},bleu1", "--out", "out", "--json").json["usage"]
    assert (usage["model"]["requests"], usage["judge"]["requests"]) == (TURNS, TURNS)


def test_another_server_is_another_run(cli, serve, monkeypatch):
    serve(lambda call: "Arr" if call.number < 5 else out_of_quota())
    assert cli(BOT, "--out", "out").code == 3
    monkeypatch.setenv("OPENAI_BASE_URL", serve().url)
    assert "different run" in cli(BOT, "--out", "out").err


def test_a_dry_run_counts_what_a_run_then_sends(cli, serve):
    server = serve()
    estimate_usage = cli(BOT, *JUDGE, "--dry-run", "--json").json
    assert "about" in cli(BOT, "--dry-run").out
    assert (server.calls, server.lookups, Path("runs").exists()) == ([], 0, False)
    assert cli(BOT, *JUDGE).code == 0
    for name, model, limit in [("model", "bot", 100), ("judge", "critic", 256)]:
        texts = [call.text for call in server.calls if call.body["model"] == model]
        assert estimate_usage[name]["requests"] == len(texts)
        assert estimate_usage[name]["completion_tokens"] == limit * len(texts)
        assert 1 <= estimate_usage[name]["prompt_tokens"] / (len("".join(texts)) / 4) < 3


def test_a_dry_run_leaves_out_what_is_stored(cli, serve):
    serve(lambda call: "8" if call.number < 5 else out_of_quota())
    assert cli(JUDGED).code == 3
    assert cli(JUDGED, "--dry-run", "--json").json["judge"]["requests"] == TURNS - 5


def test_a_dry_run_of_predictions_needs_no_key(cli, serve):
    Path("replies.txt").write_text("Arr\n" * TURNS)
    Path("harness.toml").write_text(
        f'[models.own]\nmodel = "openai:a"\nbase_url = "{serve().url}"\napi_key_env = "NO_SUCH_KEY"'
    )
    command = f"score {DATA} --predictions replies.txt --dry-run"
    assert cli(command, "--judge", "own", "--json").json["judge"]["requests"] == TURNS
    assert "no API model" in cli(command).out
