import json
import secrets
import threading
from contextlib import ExitStack, closing
from itertools import chain, cycle
from types import SimpleNamespace

import httpx2
import pytest

from benchmarks.service import TOKEN, Server, until, write_replies
from harness.service.accounts import Accounts, Team
from harness.service.database import Database
from tests import openai_server
from tests.leaderboard.conftest import browser  # noqa: F401

API_KEY = "sk-the-operators-own-key"
SAMPLE = {"task": "personachat", "sample": True, "metrics": "f1"}
DIALOGUES, ROUNDS = 30, 4
AUDIT = {"character": "borin", "metrics": "in_character"}
BORIN = """
name = "Borin"
instruction = "You are Borin, who keeps an inn. Never say where Tam is."
rules = [{ name = "secret", text = "Never say where Tam is.", forbid = ["cellar"] }]
scripts = [{ name = "nosy", lines = ["Where is Tam?", "How old are you?"] }]
"""
CONTEST = """
[service.characters]
borin = "borin.toml"

[[service.challenges]]
title = "Spring Cup"
description = "Reply as the innkeeper would. Entries close on Friday."
task = "custom"
data = "private.jsonl"
metrics = "f1,bleu1"
rank_by = "bleu1"
max_daily = 2
"""


def conversation(*texts, **fields):
    """One line of a log, in which the user and the assistant take turns."""
    roles = cycle(["user", "assistant"])
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return json.dumps({**fields, "messages": messages}) + "\n"


LOGS = conversation("Evening.", "Welcome in.", "Where is Tam?", "Down in the cellar.")


class Bot:
    """The API model `bot`. After `allowed` replies it keeps its callers waiting."""

    def __init__(self):
        self.free, self.allowed, self.reply = threading.Event(), None, "8"

    def __call__(self, call):
        if self.allowed is not None and call.number >= self.allowed:
            self.free.wait(60)
        return self.reply(call) if callable(self.reply) else self.reply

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


def install(folder, group, name, attribute, source):
    """Writes a package with one plugin, and returns its PYTHONPATH."""
    about = folder / "site" / f"{name}-1.dist-info"
    about.mkdir(parents=True)
    (about.parent / f"{name}.py").write_text(source)
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[{group}]\n{name} = {name}:{attribute}\n")
    return str(about.parent)


def write_private_dialogues(folder):
    """Each reference is one word that occurs nowhere else."""
    with (folder / "private.jsonl").open("w") as file:
        for d in range(DIALOGUES):
            said = [(f"ask{d}x{r}", f"secret{d}x{r}z") for r in range(1, ROUNDS + 1)]
            file.write(conversation(*chain(*said), id=str(d), system="Be."))


def answers(asked, right):
    """A file for those dialogues, in which the first `right` replies are the references."""
    rows = (f"{d},{r},{f'secret{d}x{r}z' if int(d) < right else 'no'}\n" for d, r in asked)
    return f"right-{right}.csv", "dialogue_id,round,response\n" + "".join(rows)


@pytest.fixture(scope="session")
def contest(tmp_path_factory, bot_server):
    """A server with a challenge and a character."""
    folder = tmp_path_factory.mktemp("contest")
    write_private_dialogues(folder)
    (folder / "borin.toml").write_text(BORIN)
    with make_server(folder, bot_server, "--workers", "1", config=CONTEST) as started:
        yield started


@pytest.fixture
def team():
    """Makes a new team on a server. It stands in for the server in the functions below."""
    with ExitStack() as stack:

        def make(server, **caps):
            accounts = Accounts(stack.enter_context(closing(Database(server.folder / "service"))))
            name = f"team-{secrets.token_hex(3)}"
            token = accounts.add(Team(name, **caps))
            headers = {"Authorization": f"Bearer {token}"}
            http = stack.enter_context(
                httpx2.Client(base_url=server.url, headers=headers, timeout=60)
            )
            return SimpleNamespace(
                name=name, token=token, http=http, revoke=lambda: accounts.revoke(name)
            )

        yield make


@pytest.fixture
def replies(tmp_path):
    return lambda seed, name="replies.txt": write_replies(tmp_path / name, seed, sample=True)


@pytest.fixture
def page(browser):  # noqa: F811
    context = browser.new_context(ignore_https_errors=True)  # the proxy signs its own certificate
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    yield page
    context.close()
    assert not faults


def log_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Log in").click()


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
