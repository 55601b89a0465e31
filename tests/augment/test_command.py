import json
import re
from collections import Counter
from types import SimpleNamespace

import pytest

from harness.adapters.augment.styles import Reason, examples
from harness.classifier import CLASSIFIERS, ClassifierType
from harness.options import DataOptions
from harness.plugins import registry
from tests.augment.root import DEV, PAIR, PAIRS, TRAIN, VALID, write_root
from tests.lmedr.conftest import bart  # noqa: F401
from tests.openai_server import Server, completion, out_of_quota

AUGMENT = "augment --task personachat --data source --model openai:writer --json --out"
REPLIES = {"tea": "i drink it", "rain": "i wish it had rained .", "jazz": "loud !", "golf": "no ."}
TEXT = "".join(
    f"1 your persona: i like {thing}.\n2 your persona: i am tall.\n"
    f"3 i wish you had said\thello .\t\tloud !|hello .\n4 {thing} ?\t{reply}\t\tmaybe|{reply}\n"
    for thing, reply in REPLIES.items()
)


def thing_of(call):
    return re.search(r"i like (\w+)", call.body["messages"][-1]["content"])[1]


def obey(call):
    return f"Turn 2: I wish|I had\tmore\n{thing_of(call)}."


def classifier(label):
    def predict(passages):
        return [{label(passage): 0.9, "other": 0.1} for passage in passages]

    return SimpleNamespace(signature=label.__name__, predict=predict)


def detect(passage):
    return "counterfactual" if re.search("wish|would", passage.first()) else "factual"


def entail(passage):
    return "entailment" if "like" in passage.second else "neutral"


@pytest.fixture(autouse=True)
def server(isolated, register, monkeypatch, tmp_path):
    write_root(tmp_path / "source", TEXT)
    with Server(obey) as server:
        server.trainings = []

        def train(task, options, progress):
            server.trainings.append(options)
            return SimpleNamespace(path=tmp_path)

        for name, label in {"counterfactual": detect, "nli": entail}.items():
            register(CLASSIFIERS, name, ClassifierType(train, lambda *_, f=label: classifier(f)))
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        yield server


def test_neither_reasoning_nor_an_echoed_key_reaches_the_data(cli, server, tmp_path, monkeypatch):
    def answer(call):
        thought = "<think>\nTurn 2: I wish for a draft.\n</think>"
        return completion(
            f"{thought}{obey(call).replace('more', 'sk-7c1d9e')}", model="for sk-7c1d9e"
        )

    server.answer = answer
    monkeypatch.setenv("OPENAI_API_KEY", "sk-7c1d9e")
    assert cli(AUGMENT, "out").json["generated"] == 3
    assert "draft" not in (tmp_path / "out" / TRAIN).read_text()
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert not [file for file in files if "7c1d9e" in file.read_text()]


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_output_is_a_data_root(cli, server, tmp_path, start, end):
    source, out = write_root(tmp_path / "source", start + TEXT.replace("\n", end)), tmp_path / "out"
    report = cli(AUGMENT, out, "--limit", 3).json
    assert [report[n] for n in ("dialogues", "detected", "generated", "tries")] == [3, 1, 2, 2]
    assert len(server.trainings) == 1
    assert (server.calls[0].body["temperature"], server.calls[0].body["top_p"]) == (0.7, 0.95)

    expected = (source / TRAIN).read_bytes().decode()
    for thing, old, new in (("tea", "i drink it", "i drink it ."), ("jazz", "loud !", "loud !")):
        new += f" i wish i had more {thing} ."
        expected = expected.replace(f"{old}\t\tmaybe|{old}", f"{new}\t\tmaybe|{new}")
    assert (out / TRAIN).read_bytes() == expected.encode()
    assert all((out / name).read_bytes() == (source / name).read_bytes() for name in (VALID, DEV))
    assert len(registry.TASKS.get("personachat").load(DataOptions(data=out), "train").rounds) == 8

    original, *added = json.loads((out / PAIRS).read_text())
    assert (original, len(added)) == (PAIR, 4)
    assert [(p["sentence1"], p["sentence2"], p["label"]) for p in added[:2]] == [
        ("i wish i had more tea .", "i like tea.", "positive"),
        ("i wish i had more tea .", "i am tall.", "neutral"),
    ]
    assert "| Generated counterfactual sentences | 2 |" in (out / "report.md").read_text()


def test_each_dialogue_gets_five_tries(cli, server, tmp_path):
    tries = Counter()
    bad = [
        "Turn 1: I wish I had more tea!",
        f"Turn 1: Oh, {examples()[0].sentence.replace('fishing', 'sailing')}",
        "Turn 1: I like golf.",
        completion("Turn 1: I wish\nI had", finish="length"),
        completion(None, refusal="No."),
    ]

    def answer(call):
        tries[thing := thing_of(call)] += 1
        return bad[tries[thing] - 1] if thing == "golf" else obey(call)

    server.answer = answer
    report = cli(AUGMENT, "out").json
    assert tries == {"tea": 1, "jazz": 1, "golf": 5}
    reasons = Reason.REPEATED, Reason.COPIED, Reason.FACTUAL, Reason.CUT_SHORT, Reason.NO_ANSWER
    assert report["rejections"] == dict.fromkeys(reasons, 1)
    assert len({call.body["seed"] for call in server.calls}) == 7
    assert (tmp_path / "out" / TRAIN).read_text().splitlines()[-4:] == TEXT.splitlines()[-4:]


def test_the_thesis_style_gives_the_same_data(cli, server, tmp_path):
    cli(AUGMENT, "spliced")
    server.answer = lambda call: (
        call.body["messages"][-1]["content"] + f". I wish I had more {thing_of(call)}."
    )
    assert cli(AUGMENT, "rewritten", "--protocol", "paper").json["style"] == "rewrite"
    assert len({(tmp_path / name / TRAIN).read_text() for name in ("spliced", "rewritten")}) == 1


def test_it_resumes_without_asking_again(cli, server, tmp_path):
    server.answer = lambda call: out_of_quota() if call.number == 2 else obey(call)
    assert cli(AUGMENT, "out", "--concurrency", 1).code == 3
    with (tmp_path / "out" / "journal.jsonl").open("a") as journal:
        journal.write('{"cut sh')
    report = cli(AUGMENT, "out").json
    assert cli(AUGMENT, "out").json == report
    assert (report["generated"], len(server.answered)) == (3, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["out", "--seed", 1], "different augmentation"),
        (["out", "--style", "rewrite"], "different augmentation"),
        (["source"], "source data"),
        (["source/dnli"], "augment did not write it"),
        (["new", "--task", "light_seen"], "PersonaChat"),
        (["new", "--model", "gold"], "cannot write"),
    ],
)
def test_refusals_cost_nothing(cli, server, arguments, message):
    cli(AUGMENT, "out", "--limit", 1)
    command = AUGMENT
    if len(arguments) > 1:  # a flag is given once
        command = re.sub(rf"{arguments[1]} \S+", "", AUGMENT)
    outcome = cli(command, *arguments)
    assert (outcome.code, len(server.calls)) == (2, 1)
    assert message in outcome.err


def test_each_name_trains_only_on_its_own_data(cli, bart, tiny_model, tmp_path):  # noqa: F811
    cli(AUGMENT, "out")
    train = "train --task personachat --max-steps 2 --json --model"
    trained = cli(train, "lmedr-aug", "--base", bart, "--data", "out").json
    assert (trained["recipe"]["method"], trained["report"]["pairs"]) == ("lmedr-aug", 4)
    assert cli("run --task personachat --model lmedr-aug --data source --metrics ppl").code == 0
    assert cli(train, f"midi-{tiny_model}", "--data", "out").json["report"]["dialogues"] == 4

    assert "Train lmedr-aug" in cli(train, "lmedr", "--base", bart, "--data", "out").err
    assert "only on a folder" in cli(train, "lmedr-aug", "--base", bart, "--data", "source").err
    (tmp_path / "out" / TRAIN).write_text(TEXT)
    assert "not as augment wrote" in cli(train, "lmedr-aug", "--base", bart, "--data", "out").err
