import math
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness
from harness.plugins import registry
from harness.provider import Backend, Identity, Likelihoods

from .conftest import write_talks


def judged(judge):
    run = harness.run("custom", "gold", data="talks.jsonl", limit=1, metrics="judge", judge=judge)
    found = run.results.metrics["judge"]
    return found, [s.verdicts[found.details["scorer_key"]] for s in run.samples.values()]


@pytest.fixture
def believer(register):
    def add(chances):
        def likelihoods(questions, decoding):
            for index, (_, answers) in enumerate(questions):
                logprobs = [math.log(chances.get(answer, 1e-30)) for answer in answers]
                yield index, Likelihoods(logprobs, [2] * len(answers))

        model = SimpleNamespace(
            identity=lambda: Identity(weights="w"), likelihoods=likelihoods, reply=pytest.fail
        )
        backend = Backend({}, lambda name: name == "believer", lambda spec, job: model)
        register(registry.BACKENDS, "believer", backend)
        return "believer"

    return add


def test_the_rating_is_the_mean_of_the_whole_answers(believer):
    found, verdicts = judged(believer({"1": 0.2, "10": 0.6}))
    assert found.value == pytest.approx((0.2 + 6) / 0.8)
    assert (verdicts[0]["text"], verdicts[0]["mass"]) == ("10", pytest.approx(0.8))
    assert "read:probabilities" in found.signature


def test_little_mass_is_no_rating(believer):
    found, verdicts = judged(believer({"9": 0.3, "10": 0.1}))
    assert (found.value, found.unscored) == (None, 2)
    assert "under 50%" in verdicts[0]["problem"]


def test_an_overflow_is_an_error(believer):
    with pytest.raises(harness.RunError, match="finite"):
        judged(believer({"9": math.nan}))


def test_a_real_network_is_read_with_the_end_of_turn(tiny_model):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    Path("mine.jinja").write_text("Rate {{ reply }}")
    keywords = {"data": "talks.jsonl", "limit": 1, "metrics": "judge", "rubric": "mine.jinja"}
    run = harness.run("custom", "gold", judge=str(tiny_model), **keywords)
    [verdict] = run.samples["1", 1].verdicts.values()

    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    network = AutoModelForCausalLM.from_pretrained(tiny_model)
    prompt = "<|im_start|>user\nRate <reply>\nanswer 0\n</reply><|im_end|>\n<|im_start|>assistant\n"
    start, mass = len(tokenizer(prompt).input_ids), 0.0
    for rating in range(1, 11):
        ids = tokenizer(f"{prompt}{rating}<|im_end|>", return_tensors="pt").input_ids
        with torch.no_grad():
            logprobs = network(ids).logits[0, start - 1 : -1].log_softmax(-1)
        mass += logprobs.gather(1, ids[0, start:, None]).sum().exp().item()
    assert len(tokenizer("10").input_ids) == 2
    assert verdict["mass"] == pytest.approx(mass, rel=1e-3, abs=0)
    assert verdict["score"] is None


def test_a_question_beyond_the_window_is_unscored(tiny_model):
    write_talks(["short", "long " * 2000])
    _, verdicts = judged(str(tiny_model))
    assert "mass" in verdicts[0]
    assert (verdicts[1]["score"], "window" in verdicts[1]["problem"]) == (None, True)
