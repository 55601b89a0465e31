import logging
import traceback
from base64 import b64encode
from pathlib import Path

import pytest

import harness
from harness.adapters.openai.provider import OPENAI_URL
from harness.provider import ModelSpec
from harness.remote.endpoint import Endpoint
from tests.openai_server import HANG_UP, Response, completion, error

from .conftest import BOT, DATA, TURNS

KEY = "sk-dummy-4f9a1c77e2"
PLACES = [
    "http://{host}/v1",
    "http://user:{key}@{host}/v1",
    "http://{key}@{host}/v1",
    "http://{host}/v1?api-key={key}",
    "http://{host}/{key}/v1",
]


def endpoint(**alias):
    return Endpoint(ModelSpec(model="openai:a", **alias), "OPENAI", OPENAI_URL)


def test_a_bot_and_a_judge_on_two_servers_with_two_keys(cli, serve, monkeypatch):
    default = serve()
    bot, judge = serve(lambda call: "Arr!", key="bot-secret"), serve(key="judge-secret")
    monkeypatch.setenv("BOT_KEY", "bot-secret")
    monkeypatch.setenv("JUDGE_KEY", "judge-secret\n")
    Path("harness.toml").write_text(
        f'[models.pirate]\nmodel = "openai:a"\nbase_url = "{bot.url}"\napi_key_env = "BOT_KEY"\n'
        f'[models.critic]\nmodel = "openai:b"\nbase_url = "{judge.url}"\napi_key_env = "JUDGE_KEY"'
    )
    results = cli(
        f"run {DATA} --metrics f1 --model pirate --judge critic --temperature 0.9 --json"
    ).json
    assert results["metrics"]["judge"]["value"] == 8
    assert [(c.body["model"], c.body["temperature"]) for c in bot.calls] == [("a", 0.9)] * TURNS
    assert [(c.body["model"], c.body["temperature"]) for c in judge.calls] == [("b", 0)] * TURNS
    assert all("<reply>\nArr!\n</reply>" in call.text for call in judge.calls)
    assert not default.calls


def test_the_default_credentials_never_go_to_another_server(cli, serve, monkeypatch):
    serve()
    other = serve()
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Gate: {KEY}\nauthorization: Bearer {KEY}")
    Path("harness.toml").write_text(f'[models.own]\nmodel = "openai:a"\nbase_url = "{other.url}"')
    assert cli(f"run {DATA} --model own").code == 0
    assert not any(KEY in str(call.headers) for call in other.calls)


@pytest.mark.parametrize("place", PLACES)
def test_a_key_reaches_the_server_and_nothing_else(cli, serve, monkeypatch, caplog, place):
    def said(call):
        return f"{call.path} with {call.headers['Authorization']}"

    faults = [
        lambda call: error(401, said(call)),
        lambda call: error(400, said(call)),
        lambda call: error(500, said(call)),
        lambda call: Response(said(call)),
        lambda call: HANG_UP,
    ]
    server = serve()
    address = place.format(host=f"127.0.0.1:{server.server_port}", key=KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    if place == PLACES[0]:
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
    caplog.set_level(logging.DEBUG)
    server.answer = lambda c: error(400, said(c), "content_filter") if c.number == 2 else "8"
    texts = [*cli(BOT, "--judge", "openai:critic")[1:], *cli("list models")[1:]]
    for server.answer in faults:
        texts += cli(BOT)[1:]
        with pytest.raises(harness.HarnessError) as raised:
            harness.run("custom", "openai:bot", data="talks.jsonl")
        texts += traceback.format_exception(raised.value)
    texts += [file.read_text("latin-1") for file in Path("runs").rglob("*") if file.is_file()]
    texts += [caplog.text, *map(str, Path().rglob("*"))]

    forms = [KEY, *(b64encode(login.encode()).decode() for login in (f"user:{KEY}", f"{KEY}:"))]
    assert any(form in said(server.calls[0]) for form in forms)
    assert "HTTP Request" in caplog.text
    assert not [text for text in texts if any(form in text for form in forms)]


@pytest.mark.parametrize("field", ["content", "refusal", "reasoning_content", "model", "error"])
def test_a_key_in_an_answer_is_never_stored_or_passed_on(cli, serve, monkeypatch, field):
    def answer(call):
        response = completion("8", model=f"for {KEY}" if field == "model" else "plain")
        choice = response.body["choices"][0]
        (choice if field == "error" else choice["message"])[field] = f"You sent {KEY}"
        return response

    server = serve(answer)
    server.model_card = Response({"id": "bot", "shutdown_date": KEY})
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    texts = [*cli(BOT, "--limit", 1, "--judge", "openai:critic", "--out", "out")[1:]]
    assert "[hidden]" in Path("out/samples.jsonl").read_text()
    texts += [file.read_text("latin-1") for file in Path("out").iterdir()]
    assert not [text for text in [*texts, *(call.text for call in server.calls)] if KEY in text]


def test_a_placeholder_key_leaves_the_same_word_in_a_reply(cli, serve, monkeypatch):
    serve(lambda call: f"I have none. You sent {call.headers['Authorization']}")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    assert cli(BOT, "--limit", 1, "--out", "out").code == 0
    said = harness.load_run("out").samples["1", 1].response
    assert said == "I have none. You sent Bearer [hidden]"


@pytest.mark.parametrize("place", PLACES[:4])
def test_a_new_key_is_the_same_server(place):
    addresses = [place.format(host="127.0.0.1:1", key=key) for key in (KEY, "another-key")]
    first, second = (endpoint(base_url=url) for url in addresses)
    assert first.hash == second.hash


@pytest.mark.parametrize("address", ["", " ", f"localhost:8000/{KEY}", f"http://a:{KEY}/v1"])
def test_a_faulty_address_never_falls_back_to_openai(monkeypatch, address):
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    with pytest.raises(harness.InputError, match="OPENAI_BASE_URL must be") as raised:
        endpoint()
    assert KEY not in "".join(traceback.format_exception(raised.value))


def test_openai_needs_a_key():
    with pytest.raises(harness.InputError, match="set OPENAI_API_KEY"):
        endpoint().authorization()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('model = "openai:a"\napi_key_env = "NO_SUCH_KEY"', "set NO_SUCH_KEY"),
        (f'model = "openai:a"\napi_key_env = "{KEY}"', "variable that api_key_env names"),
        (f'model = "openai:a"\napi_key = "{KEY}"', "Did you mean api_key_env"),
        ('model = "org/a"', 'write model = "openai:org/a"'),
        ('model = "openai:"', "after the colon"),
        ('model = "openai:a"\nparameters = {stream = true}', "cannot set stream"),
    ],
)
def test_a_faulty_alias_is_explained(cli, serve, lines, message):
    server = serve()
    Path("harness.toml").write_text(f'[models.own]\nbase_url = "{server.url}"\n{lines}')
    outcome = cli(f"run {DATA} --model own")
    assert (outcome.code, server.calls) == (2, [])
    assert message in outcome.err
    assert KEY not in outcome.err
