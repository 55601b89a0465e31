"""A sample depends on its own dialogue and round, and on nothing about the run around it."""

import json
import random
import shutil
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import pytest
import torch

import harness
from harness.adapters.hf.provider import LocalModel
from harness.dialogue import Request, Turn
from harness.provider import Decoding, ModelSpec
from tests.tiny import CHATML, make_tokenizer, save_model

LINES = (files("harness.tasks") / "samples/custom.jsonl").read_text().splitlines()[:4]
RECORDS = [json.loads(line) | {"dialogue_id": f"d{n}"} for n, line in enumerate(LINES)]
SHORT = {"metrics": "f1,ppl", "max_new_tokens": 6, "device": "cpu"}


def evaluate(model, records=RECORDS, **options):
    Path("data.json").write_text(json.dumps(records))
    return harness.run("custom", model, data="data.json", **SHORT | options)


def after_a_stop(model, **options):
    """Every other sample is lost, so the rest are computed in other company."""
    run = evaluate(model, out="stopped", **options)
    lines = (run.path / "samples.jsonl").read_bytes().splitlines(keepends=True)
    (run.path / "samples.jsonl").write_bytes(b"".join(lines[::2]))
    (run.path / "results.json").unlink()
    return evaluate(model, out="stopped", **options).samples


@pytest.mark.parametrize("temperature", [0, 1])
def test_order_resuming_and_sharding_leave_each_sample_the_same(tiny_model, temperature):
    options = {"temperature": temperature}
    expected = evaluate(tiny_model, **options).samples
    shards = [evaluate(tiny_model, RECORDS[start::2], **options).samples for start in (0, 1)]
    for found in (
        evaluate(tiny_model, RECORDS[::-1], batch_tokens=40, **options).samples,
        after_a_stop(tiny_model, **options),
        shards[0] | shards[1],
    ):
        assert found.keys() == expected.keys()
        for key, sample in expected.items():
            assert found[key].response == sample.response
            assert found[key].candidate_logprobs == pytest.approx(
                sample.candidate_logprobs, abs=1e-3
            )
    assert len({sample.response for sample in expected.values()}) > len(RECORDS)


@pytest.mark.parametrize("architecture", ["llama", "bloom"], ids=["tree", "plain"])
def test_randomness_comes_from_the_seed_the_dialogue_and_the_round(tmp_path, architecture):
    model = LocalModel(ModelSpec(model=str(save_model(tmp_path / "m", architecture))))
    request = Request(("a", 1), "Be kind.", (Turn("user", "hi"),))
    others = [replace(request, key=key) for key in [("a", 2), ("b", 1)]]

    def ask(requests, seed=0, speaker=model):
        decoding = Decoding(temperature=2, max_new_tokens=8, seed=seed)
        return [reply.text for _, reply in sorted(speaker.reply(requests, decoding))]

    [alone] = ask([request])
    torch.manual_seed(1)
    random.seed(1)
    *rest, in_company = ask([*others, request])
    assert [alone] == [in_company] == ask([request], speaker=model.live())
    assert len({alone, *rest, *ask([request], seed=1)}) == 4


@pytest.mark.parametrize("file", ["instructions", "template", "tokenizer"])
def test_a_template_edited_in_place_never_reuses_samples(tiny_model, file):
    model, runs = shutil.copytree(tiny_model, "model"), []
    for word in ("Hark", "Listen"):
        Path("own.jinja").write_text(word if file == "instructions" else word + CHATML)
        if file == "tokenizer":
            make_tokenizer(word + CHATML).save_pretrained(model)
        options = {} if file == "tokenizer" else {file: "own.jinja"}
        runs.append(evaluate(model, limit=1, **options))
    first, second = ([s.candidate_logprobs for s in run.samples.values()] for run in runs)
    assert runs[0].path != runs[1].path
    assert first != second
    with pytest.raises(harness.InputError, match="holds a different run"):
        evaluate(model, limit=1, out=runs[0].path, **options)
