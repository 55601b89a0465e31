import json
from pathlib import Path

import pytest

import harness
from harness.plugins import registry
from harness.provider import Backend, Identity, Reply
from tests.estimators.conftest import encoder, estimator  # noqa: F401
from tests.judges.conftest import serve  # noqa: F401
from tests.leaderboard.conftest import browser  # noqa: F401


@pytest.fixture
def talks(isolated, monkeypatch):
    """What `serve` needs: retries that do not wait."""
    from harness.remote import dispatch

    monkeypatch.setattr(dispatch, "FIRST_DELAY", 0.001)
    monkeypatch.setattr(dispatch, "_TICK", 0.005)


class Scripted:
    """Says what a function makes of each request, last request first, and keeps the requests."""

    def __init__(self, name, script):
        self.name, self.script, self.requests = name, script, []

    def identity(self):
        return Identity(weights=f"{self.name}-weights")

    def describe(self):
        return {"source": f"makers/{self.name}"}

    def reply(self, requests, decoding):
        for index, request in reversed(list(enumerate(requests))):
            said = self.script(request)
            self.requests.append(request)
            yield index, Reply(said) if isinstance(said, str) else said


@pytest.fixture
def model(register):
    """Adds a model: `model("name", lambda request: "its reply")`."""

    def add(name, script):
        provider = Scripted(name, script)
        backend = Backend({name: ""}, name.__eq__, lambda spec, job: provider)
        register(registry.BACKENDS, name, backend)
        return provider

    return add


@pytest.fixture
def guest(model):
    return model("guest", lambda request: f"question {request.key[1]}")


def simulate(name, task="topdial", **keywords):
    defaults = {"user": "guest", "sample": True, "rounds": 3, "metrics": "dist1", "out": name}
    return harness.simulate(task, name, **defaults | keywords)


def number(request):
    """Of a dialogue of the bundled TopDial sample, from 1 to 12."""
    return int(request.key[0][-2:])


@pytest.fixture
def rivals(model, guest):
    """Two runs. Zephyr is `splendid` in nine dialogues, and Quokka in the other three."""
    model("zephyr", lambda request: "splendid" if number(request) <= 9 else "dull")
    model("quokka", lambda request: "splendid" if number(request) > 9 else "dull")
    return simulate("zephyr"), simulate("quokka")


def prefers_splendid(call):
    first = call.text.partition("Conversation B:")[0]
    return "A" if "splendid" in first else "B"


def page_data(path="annotate.html"):
    return json.loads(Path(path).read_text().partition('id="study">')[2].partition("</script>")[0])


def write_ratings(rater, choose, file=None):
    """As the page saves them. `choose` takes a dialogue of the page and a question."""
    page = page_data()
    answers = [
        {"dialogue": dialogue["id"], "question": question, "choice": choose(dialogue, question)}
        for dialogue in page["dialogues"]
        for question in dialogue["criteria"]
    ]
    content = {"rater": rater, "dialogues": len(page["dialogues"]), "answers": answers}
    path = Path(file or f"{rater}.json")
    path.write_text(json.dumps(page["header"] | content))
    return path


def splendid_side(dialogue, question=None):
    return "left" if "splendid" in str(dialogue["sides"][0]) else "right"
