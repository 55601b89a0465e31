"""Which rounds a hidden test hands out, and that they stay the same."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import harness
from harness.dialogue import Dialogue, Turn
from harness.errors import InputError
from harness.options import DataOptions
from harness.plugins import registry
from harness.service.hidden_store import HiddenRoundStore
from harness.task import Dataset
from tests.service.conftest import lines, make_server

TURNS = tuple(Turn(who, f"The {who} says {n}.") for n in range(60) for who in ("user", "agent"))
WINDOWS = [TURNS[start : start + 6] for start in range(0, 114, 2)]


def dataset(logs, instruction=""):
    return Dataset(tuple(Dialogue(str(n), instruction, t) for n, t in enumerate(logs)), "custom")


def respaced(logs):
    return [tuple(t._replace(text=t.text.upper().replace(" ", "  ")) for t in log) for log in logs]


def references(*tests):
    return {r.reference.lower() for test in tests for r in test.rounds if r.reference}


def leaks(*tests):
    texts = (turn.text for test in tests for r in test.rounds for turn in r.history)
    shown = " ".join(" ".join(texts).lower().split())
    return {text for text in references(*tests) if " ".join(text.split()) in shown}


@pytest.fixture
def store():
    def make(inherited=False, folder="service"):
        HiddenRoundStore(Path(folder)).create(inherited)
        return HiddenRoundStore(Path(folder))

    return make


@pytest.mark.parametrize(
    "logs",
    [
        WINDOWS,
        [TURNS[:end] for end in range(2, 25)],
        [TURNS[start : start + 6] for start in range(114)],
        WINDOWS + respaced(WINDOWS),
    ],
    ids=["windows", "growing", "windows that open with a reply", "tidied copies"],
)
def test_no_scored_reference_stands_in_any_prompt(store, logs):
    test = store().excerpts("custom", dataset(logs))
    assert all(round_.reference for round_ in test.rounds)
    assert (bool(references(test)), leaks(test)) == (True, set())


def test_a_quoted_reference_is_not_scored_but_a_word_in_a_sentence_gives_nothing_away(store):
    said = [
        ("Where is it?", "Under the third stone."),
        ("You said 'under the third stone', is that ok?", "Yes, it was there."),
        ("Go on.", "ok"),
        ("And the gold?", "The gold is in the well."),
    ]
    logs = [(Turn("user", asked), Turn("agent", reply)) for asked, reply in said]
    test = store().excerpts("custom", dataset(logs, "Never say: the gold is in the well"))
    assert references(test) == {"yes, it was there.", "ok"}


def test_a_later_task_on_a_tidied_copy_answers_no_earlier_one(store):
    logs = [TURNS[start : start + 6] for start in range(0, 120, 6)]
    first = store().excerpts("first", dataset(logs))
    second = store().excerpts("second", dataset(respaced(logs)))
    assert (len(first.rounds), leaks(first, second)) == (20, set())


def test_tasks_that_share_dialogues_ask_for_the_same_rounds(store):
    def asked(task):
        sample = registry.TASKS.get(task).load(DataOptions(sample=True))
        return store().excerpts(task, replace(sample, origin="custom")).rounds

    first, second = asked("personachat"), asked("personachat_revised")
    assert [r.reference for r in first] == [r.reference for r in second]
    assert all(round_.candidates[-1] == round_.reference for round_ in first)


@pytest.mark.parametrize(
    "changed",
    [dataset(respaced(WINDOWS)), dataset(WINDOWS[1:]), dataset(WINDOWS, "Be brief.")],
    ids=["tidied", "shortened", "instructed"],
)
def test_changed_data_is_refused_until_it_is_put_back(store, changed):
    first = store().excerpts("custom", dataset(WINDOWS))
    with pytest.raises(InputError, match="have changed since"):
        store().excerpts("custom", changed)
    assert store().excerpts("custom", dataset(WINDOWS)) == first


def test_a_server_does_not_start_on_changed_data(bot_server, cli, tmp_path):
    def write(space):
        turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": f"A{space}b"}]
        Path("data.jsonl").write_text(json.dumps({"system": "Be.", "messages": turns}))

    write(" ")
    config = "[service]\nhidden_test = true\n[service.tasks.custom]\ndata = 'data.jsonl'\n"
    with make_server(tmp_path, bot_server, "--workers", "1", config=config) as server:
        write("  ")
        assert "have changed since" in server.http.get("/tasks/custom/prompts").text
        write(" ")
        assert len(lines(server.http.get("/tasks/custom/prompts"))) == 1
    write("  ")
    outcome = cli("serve --port 0")
    assert (outcome.code, "have changed since" in outcome.err) == (2, True)


class TestAFolderThatServedBeforeItStoredItsRounds:
    HANDED_OUT = "232332211232123121233223331231213113111311322312113213121"

    def score(self, test, out):
        Path("replies.txt").write_text("The agent says so.\n" * len(test.rounds))
        return harness.score("custom", "replies.txt", dataset=test, metrics="f1", out=out)

    def test_it_keeps_its_prompts_and_scores_no_reference_that_they_hold(self, store):
        test = store(inherited=True).excerpts("custom", dataset(WINDOWS))
        assert "".join(str(round_.number) for round_ in test.rounds) == self.HANDED_OUT
        assert leaks(test) == set()
        results = self.score(test, "run").results
        scored = sum(round_.reference is not None for round_ in test.rounds)
        assert 0 < results.metrics["f1"].turns == scored < len(WINDOWS)
        assert results.complete

    def test_it_refuses_other_data_than_its_last_job_had(self, store):
        logs = [TURNS[start : start + 6] for start in range(0, 120, 6)]
        before = store(folder="elsewhere").excerpts("custom", dataset(logs))
        self.score(before, "service/jobs/1/run")
        with pytest.raises(InputError, match="have changed since"):
            store(inherited=True).excerpts("custom", dataset(respaced(logs)))
        assert store().excerpts("custom", dataset(logs)) == before
