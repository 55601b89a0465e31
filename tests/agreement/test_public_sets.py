import hashlib
import io
import json
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness
from harness import InputError
from harness.agreement import public
from harness.classifier import CLASSIFIERS, ClassifierType
from harness.data.corpus import Official, Source


def decode_record(chat, replies, fault):
    texts = [text for reply in replies for text in ("Go on.", reply)]
    turns = [{"agent_id": index % 2, "text": text} for index, text in enumerate(texts)]
    return {"conversation_id": f"{chat}_{len(turns)}", "turns": turns, "is_contradiction": fault}


def bench_record(gold, reply, profile="Ada is a diver.", **asked):
    said = [("user", "Hello."), ("Ada", "Hello there."), ("user", "Your job?")]
    english = {
        "character_name": "Ada",
        "character_profile": profile,
        "dialogue": [{"speaker": speaker, "utterance": text} for speaker, text in said],
        "messages": {"response": "Your job?", **asked},
        "response_messages": {"response": reply},
    }
    return {"gold": gold, "pred_en": gold, "translation_en": english}


DECODE = [
    decode_record(1, ["I farm."], False),
    decode_record(1, ["I farm.", "I am a robot."], True),
    decode_record(2, ["I sail."], False),
]
ABC_EVAL = {
    "chat": [
        {"user": "Hi", "system": reply, "behaviors": {"self contradiction": {"human": votes}}}
        for reply, votes in (("I farm.", [0, 0]), ("I am a robot.", [1, 0]))
    ]
}
FILES = {
    "decode/human-bot.jsonl": "\n".join(map(json.dumps, DECODE)),
    "abc_eval/behavior-classification-results.json": json.dumps(ABC_EVAL, indent=2),
    "characterbench/attribute_consistency_bot_test.json": json.dumps(
        [
            bench_record(4, "A diver.", {"Job": "diver"}, output={"answer": "diver"}),
            bench_record(2, "I swim.", output={"answer": "diver"}),
        ]
    ),
    "characterbench/attribute_consistency_human_test.json": json.dumps(
        [bench_record(1, "A robot.", reference="diver")]
    ),
    "characterbench/memory_consistency_test.json": json.dumps(
        [
            bench_record(gold, reply, output={"dialogue_segments": ["I dive", "daily"]})
            for gold, reply in ((4, "I dive\ndaily"), (1, "A robot."))
        ]
    ),
}


@pytest.fixture
def data(scored, monkeypatch):
    for name, text in FILES.items():
        (path := Path("data/labels", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setenv("HARNESS_DATA", "data")


def test_decode_scores_last_replies_and_clusters_prefixes(data, scored):
    found = harness.validate("decode", metrics="robot").labels["decode"]
    assert (found.dialogues, found.clusters, found.origin) == (3, 2, "unofficial")
    assert [number for _, number in scored] == [1, 2, 1]
    assert found.metrics["robot"].auc.value == 1


def test_characterbench_gives_the_grader_each_known_answer(data, register):
    asked = []

    def predict(passages):
        asked.extend((*passage.pieces, passage.second) for passage in passages)
        return [{"right": 0.9 if p.second in p.pieces[1] else 0.2} for p in passages]

    grader = SimpleNamespace(signature="contains", predict=predict)
    register(CLASSIFIERS, "grader", ClassifierType(None, lambda name, options: grader))
    attributes, memory = harness.validate("characterbench", metrics="grader").labels.values()
    assert asked[0] == ("Your job?", "A diver.", "Ada", "diver")
    for found in (attributes, memory):
        assert (found.turns, found.metrics["grader"].f1.value) == (2, 1)
        assert list(found.published) == ["the authors' judge with the answer"]
    assert public.characterbench(None)[0].dataset.dialogues[0].sheet == "Job: diver"


def test_the_grader_needs_known_answers(data):
    with pytest.raises(InputError, match="needs dialogues with a `known_answer`"):
        harness.validate("decode", metrics="grader")


def test_a_file_in_another_format_is_named(data):
    Path("data/labels/decode/human-bot.jsonl").write_text('{"text": "Hi"}')
    with pytest.raises(InputError, match=r"human-bot.jsonl, line 1: not in the format .*'turns'"):
        harness.validate("decode", metrics="robot")


def test_missing_files_come_with_the_command_that_gets_them(cli, tmp_path):
    error = cli("validate --labels abc_eval --data", tmp_path).err
    assert "harness data fetch labels/abc_eval" in error
    assert "missing" in cli("data info labels/abc_eval").out


@pytest.fixture
def www(scored, tmp_path, monkeypatch):
    """Serves the small files on loopback, and has the corpora expect them there."""
    (folder := tmp_path / "www").mkdir()
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        zipped.writestr("decode_v0.1/human-bot.jsonl", FILES["decode/human-bot.jsonl"])
    (folder / "decode.zip").write_bytes(archive.getvalue())
    for name, text in FILES.items():
        (folder / Path(name).name).write_text(text)

    def checksum(name):
        return f"sha256:{hashlib.sha256((folder / name).read_bytes()).hexdigest()}"

    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        source = Source(f"{url}/decode.zip", checksum("decode.zip"))
        monkeypatch.setattr(public, "DECODE", replace(public.DECODE, sources=(source,)))
        for name in ("ABC_EVAL", "CHARACTERBENCH"):
            corpus = getattr(public, name)
            files = {file: Official(checksum(file)) for file in corpus.files}
            local = replace(corpus, files=files, sources=(Source(url + "/{file}"),))
            monkeypatch.setattr(public, name, local)
        monkeypatch.delenv("HARNESS_DATA")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr("harness.data.corpus.cache_root", lambda: tmp_path / "cache")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder
        server.shutdown()


@pytest.mark.parametrize("name", public.PUBLIC)
def test_sets_are_downloaded_and_verified(www, name):
    found = harness.validate(name, metrics="robot").labels.values()
    assert {(report.origin, report.metrics["robot"].auc.value) for report in found} == {
        ("official", 1)
    }


@pytest.mark.parametrize("name", public.PUBLIC)
def test_a_changed_download_is_refused(www, name):
    for file in www.iterdir():
        file.write_bytes(file.read_bytes() + b" ")
    with pytest.raises(InputError, match="does not have the expected checksum"):
        harness.validate(name, metrics="robot")
    assert not list(Path("cache").rglob("*.json*"))


def test_abc_evals_stored_marks_give_the_known_values(real_data, scored):
    found = harness.validate("abc_eval", metrics="robot").labels["abc_eval"]
    f1 = [found.people.f1.value, *(system.f1.value for system in found.published.values())]
    known = {756: [0.4146, 0.2961, 0.1607]}.get(found.turns)
    if found.origin == "official":
        known = [0.443, 0.311, 0.207]
    if not known:
        pytest.skip("no values are known for this part of ABC-Eval")
    assert f1 == pytest.approx(known, abs=5e-4)


def test_a_limit_samples_a_file_that_is_sorted_by_label(real_data, scored):
    found = harness.validate("decode", metrics="robot", limit=40).labels["decode"]
    assert (len(scored), 10 < found.faults < 30) == (40, True)
