"""`parlai:AGENT`, against the real ParlAI."""

import gc
import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import harness
from harness.adapters.parlai.process import VARIABLE
from harness.adapters.parlai.provider import episode
from harness.dialogue import Request, Turn
from harness.models.names import open_model, resolve
from harness.options import RunOptions
from harness.plugins import registry
from harness.provider import Decoding, Job, LikelihoodRequest
from tests.parlai.conftest import SAMPLE, acts, run_inside

TASK = registry.TASKS.get("personachat")
DATA = TASK.load(RunOptions(sample=True))
REQUESTS = [round_.request() for round_ in DATA.rounds]
QUESTIONS = [LikelihoodRequest(round_.request(), round_.candidates) for round_ in DATA.rounds]


def open_agent(name):
    return open_model(resolve(name), Job("personachat", TASK, DATA, RunOptions()))


def texts(agent, requests, **decoding):
    return [reply.text for _, reply in agent.reply(requests, Decoding(**decoding))]


def firsts(agent):
    scores = (scores for _, scores in agent.rank(QUESTIONS))
    return [q.continuations[s.index(max(s))] for q, s in zip(QUESTIONS, scores, strict=True)]


def says(text):
    return Request(("d", 1), "", (Turn("user", text),))


def write_wishes(*wishes):
    Path("greeting.txt").write_text("hi")
    turns = [[{"role": "user", "content": w}, {"role": "gpt", "content": "hi"}] for w in wishes]
    Path("wishes.json").write_text(json.dumps([{"messages": messages} for messages in turns]))
    return "run --task custom --data wishes.json --metrics f1 --model parlai:agents:Moody"


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_ir_baseline_ranks_and_is_not_given_candidates_to_reply_with(parlai, cli):
    Path("c.txt").write_text(
        "1 bees ?\tmy bees\t\tcats|my bees\n"
        "2 cats ?\tno\t\tmy cats|no\n"
        "3 hm\tzebras\t\tants|zebras\n"  # a tie, which ParlAI would give to the later letter
    )
    outcome = cli("run --task personachat --data c.txt --model parlai:ir_baseline --json")
    assert list(outcome.json["metrics"]) == ["hits@1"]
    assert [r["value"] for r in outcome.json["metrics"]["hits@1"]["by_round"]] == [1, 0, 0]
    assert "label_candidates_file=FILE" in outcome.err


def test_ir_baseline_replies_from_its_own_file_and_a_changed_file_is_a_new_run(parlai):
    def run(pool):
        Path("pool.txt").write_text(pool)
        model = "parlai:ir_baseline,label_candidates_file=pool.txt"
        return harness.run("personachat", model, sample=True, limit=1, metrics="f1,hits@1")

    first, again, changed = (run(f"good day\n{word} town") for word in ("old", "old", "new"))
    assert first.path == again.path != changed.path
    assert [first.samples["1", n].response for n in (1, 4)] == ["good day", "old town"]
    assert changed.samples["1", 4].response == "new town"
    assert first.results.metrics["hits@1"] == changed.results.metrics["hits@1"]


@pytest.mark.parametrize(
    "option", ["api_key=sesame", "--access-token=sesame", "url=http://a:sesame@b"]
)
def test_a_key_in_the_name_is_refused(cli, option):
    outcome = cli(f"run --task personachat --sample --model parlai:agents:Spy,{option}")
    assert (outcome.code, "=env:VARIABLE" in outcome.err) == (2, True)
    assert "sesame" not in outcome.err


def test_nothing_leaks_and_noise_does_no_harm(parlai, monkeypatch):
    monkeypatch.setenv("SPY", "sesame")
    agent, seen = open_agent("parlai:agents:Spy,api_key=env:SPY"), Path("seen.jsonl")
    assert "sesame" not in str(agent.identity())

    def shown():
        messages = list(map(json.loads, seen.read_text().splitlines()))
        seen.unlink()
        return messages

    shown()
    replies = texts(agent, REQUESTS[:2])
    persona = "".join(f"your persona: {sentence}\n" for sentence in REQUESTS[0].brief.persona)
    opening, reference, query = (turn.text for turn in REQUESTS[1].history)
    assert shown() == [
        {"text": persona + opening, "episode_done": True},
        {"text": persona + opening, "eval_labels": [reference], "episode_done": False},
        {"text": query, "episode_done": True},
    ]
    assert all(reply.startswith("café\n0.") for reply in replies)
    assert texts(agent, REQUESTS[1::-1]) == replies[::-1]
    assert len({*replies, *texts(agent, REQUESTS[:2], seed=1)}) == 4
    shown()

    scores = [scores for _, scores in agent.rank(QUESTIONS)]
    assert all(sorted(row)[-1] == sorted(row)[-2] for row in scores)  # so no hit at all
    offers = [message for message in shown() if "label_candidates" in message][::2]
    assert not any("eval_labels" in message for message in offers)
    places = (
        message["label_candidates"].index(round_.reference)
        for message, round_ in zip(offers, DATA.rounds, strict=True)
    )
    assert len(set(places)) > 10


def test_a_failure_is_an_error_with_its_reason(parlai):
    write_wishes()
    others = set(psutil.Process().children())
    agent = open_agent("parlai:agents:Moody")
    for wish, reason in [
        ("raise", r"ZeroDivisionError: the agent's own reason \(.*agents.py, line"),
        ("be silent", "it gave no text"),
    ]:
        with pytest.raises(harness.RunError, match=f"dialogue 'd', round 1: {reason}"):
            texts(agent, [says(wish)])
    [child], identity = set(psutil.Process().children()) - others, agent.identity()
    del agent
    gc.collect()
    assert ended(child.pid)

    Path("greeting.txt").write_text("hello")  # a file that no option names
    assert open_agent("parlai:agents:Moody").identity() != identity


def test_a_killed_agent_is_not_scored_and_finished_work_is_kept(parlai, cli):
    outcome = cli(write_wishes("talk", "die"), "--out", "run")
    assert (outcome.code, outcome.out) == (3, "")
    assert "dialogue '2', round 1: its process ended with signal 9" in outcome.err
    assert "out of luck" in outcome.err
    run = harness.load_run("run")
    assert (run.finished, run.samples["1", 1].response) == (False, "hi")
    eventually(lambda: ended(Path("pids").read_text()))


def test_a_busy_agent_and_its_children_end_when_we_are_killed(parlai):
    with subprocess.Popen([sys.executable, "-m", "harness", *write_wishes("hang").split()]) as ours:
        try:
            eventually(lambda: Path("pids").exists() or ours.poll() is not None)
            theirs = Path("pids").read_text().split()
        finally:
            ours.kill()
    eventually(lambda: all(map(ended, theirs)))


@pytest.fixture(scope="module")
def trained(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    data = shutil.copy(SAMPLE, folder)  # ParlAI leaves files beside it
    run_inside(python, "evaluate.py", "models", data, folder=folder)
    return folder


def test_a_generator_does_what_it_does_in_eval_model(parlai, trained):
    for file in trained.glob("generator*"):
        shutil.copy(file, ".")
    generator = open_agent("parlai:generator")
    expected = acts(trained / "generator.jsonl")
    greedy = texts(generator, REQUESTS)
    assert greedy == [act["text"].strip() for act in expected]
    assert len(set(greedy)) > 3
    assert firsts(generator) == [act["text_candidates"][0] for act in expected]

    few = REQUESTS[:6]
    assert texts(generator, few, temperature=5, top_k=1) == greedy[:6]
    assert texts(generator, few, temperature=5) != greedy[:6]
    [(_, short)] = generator.reply(few[:1], Decoding(max_new_tokens=2))
    assert (short.text.split(), short.cut_short) == (greedy[0].split()[:2], True)

    with Path("generator").open("ab") as weights:
        weights.write(b"\0")
    narrow = open_agent("parlai:generator,text_truncate=64,n_positions=200")
    assert narrow.identity().weights != generator.identity().weights
    loses_its_oldest_turns_first(narrow)


def test_a_ranker_does_what_it_does_in_eval_model_and_replies_from_its_own_file(parlai, trained):
    pool = ["i keep bees .", "i drive a bus .", "no", "yes", "five"]
    Path("pool.txt").write_text("\n".join(pool))
    ranker = open_agent(f"parlai:{trained / 'ranker'},fixed_candidates_path=pool.txt")
    expected = [act["text"] for act in acts(trained / "ranker.jsonl")]
    assert firsts(ranker) == expected
    assert set(texts(ranker, REQUESTS)) <= set(pool)
    run = harness.score("personachat", trained / "dynamic.jsonl", sample=True, metrics="f1")
    assert [sample.response for sample in run.samples.values()] == expected


def loses_its_oldest_turns_first(agent):
    last = [request for request in REQUESTS if request.key[1] == 4]
    replies = [reply for _, reply in agent.reply(last, Decoding())]
    assert all(reply.truncated for reply in replies)
    for request, reply in zip(last, replies, strict=True):
        cuts = [replace(request, history=request.history[n:]) for n in (2, 4, 6)]
        fitting = (found for _, found in agent.reply(cuts, Decoding()) if not found.truncated)
        assert reply.text == next(fitting).text


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("transformer/generator,model_file=typo", "typo does not exist"),
        ("ir_baseline,histroy_size=2", "histroy_size"),
    ],
)
def test_what_parlai_would_let_pass_is_refused(parlai, cli, model, message):
    outcome = cli(f"run --task personachat --sample --model parlai:{model}")
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize(
    ("interpreter", "arguments", "message"),
    [
        ("", "ir_baseline", "pip install --no-deps parlai==1.7.2"),
        (sys.executable, "ir_baseline", "No module named 'parlai'"),
        ("", "ir_baseline,oops", "Write parlai:AGENT"),
        ("", "ir_baseline --dtype float16", "--dtype does not apply"),
    ],
    ids=["none", "without parlai", "bad option", "our option"],
)
def test_a_bad_set_up_is_named(interpreter, arguments, message, cli, monkeypatch):
    monkeypatch.setenv(VARIABLE, interpreter)
    outcome = cli(f"run --task personachat --sample --model parlai:{arguments}")
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err


def test_any_order_of_speakers_becomes_exchanges():
    history = [("agent", "a"), ("agent", "b"), ("user", "c"), ("user", "d")]
    request = Request(("d", 3), "Be kind.", tuple(Turn(*turn) for turn in history))
    assert episode(request, persona_lines=True) == {
        "context": "Be kind.",
        "texts": ["__SILENCE__", "__SILENCE__", "c\nd"],
        "labels": ["a", "b"],
    }
