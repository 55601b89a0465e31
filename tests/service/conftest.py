import json
import threading

import pytest

from benchmarks.service import TOKEN, Server, until, write_replies
from tests import openai_server

API_KEY = "sk-the-operators-own-key"
SAMPLE = {"task": "personachat", "sample": True, "metrics": "f1"}


class Bot:
    """The API model `bot`. After `allowed` replies it keeps its callers waiting."""

    def __init__(self):
        self.free, self.allowed, self.reply = threading.Event(), None, "8"

    def __call__(self, call):
        if self.allowed is not None and call.number >= self.allowed:
            self.free.wait(60)
        return self.reply

    def hold(self, after=0):
        self.free.clear()
        self.allowed = len(self.server.calls) + after

    def release(self):
        self.allowed, self.reply = None, "8"
        self.free.set()


@pytest.fixture(scope="session")
def bot_server():
    bot = Bot()
    with openai_server.Server(bot, key=API_KEY) as bot.server:
        yield bot


@pytest.fixture
def bot(bot_server):
    yield bot_server
    bot_server.release()


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("HARNESS_TOKEN", TOKEN)


def make_server(folder, bot, *options, config="", models="gold,bot", **environment):
    (folder / "harness.toml").write_text(
        f'[models.bot]\nmodel = "openai:bot"\nbase_url = "{bot.server.url}"\n'
        f'api_key_env = "BOT_KEY"\nconcurrency = 1\n{config}'
    )
    settings = {"BOT_KEY": API_KEY, "HARNESS_DATA": str(folder / "no data"), "HF_HUB_OFFLINE": "1"}
    return Server(folder, "--models", models, *options, **settings | environment)


@pytest.fixture(scope="session")
def server(tmp_path_factory, bot_server):
    config = '[service]\njudges = ["bot"]\nmax_upload_mb = 1\n'
    with make_server(tmp_path_factory.mktemp("open server"), bot_server, config=config) as started:
        yield started


@pytest.fixture
def replies(tmp_path):
    return lambda seed, name="replies.txt": write_replies(tmp_path / name, seed, sample=True)


def post(server, file=None, key=None, **fields):
    """`file` is a name and a content."""
    files, headers = file and {"predictions": file}, key and {"Idempotency-Key": key}
    return server.http.post("/jobs", data=fields, files=files, headers=headers)


def state(server, job):
    return server.http.get(f"/jobs/{job}").json()


def ended(server, job):
    return until(lambda: (found := state(server, job))["finished"] and found)


def lines(response):
    assert response.status_code == 200, response.text
    return [json.loads(line) for line in response.text.splitlines()]
