"""Our engine as an lm-eval model, against lm-eval's own `hf`."""

import lm_eval
import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.lmeval import make_task
from harness import InputError
from harness.adapters.lmeval.model import EngineLM
from harness.options import DataOptions
from harness.plugins import registry
from tests.tiny import save_model

TEXT = "i have two dogs , and they like to run by the river . " * 6


def ask(lm, kind, arguments):
    return getattr(lm, kind)([Instance(kind, {}, args, 0) for args in arguments])


def both(folder, **arguments):
    return [kind(pretrained=str(folder), device="cpu", **arguments) for kind in (EngineLM, HFLM)]


@pytest.fixture(scope="module", params=["llama", "bloom", "seq2seq"])
def pair(request, tmp_path_factory, models):
    """On the tree and on the plain path, with a window that `TEXT` does not fit."""
    folder = models.get(request.param) or save_model(
        tmp_path_factory.mktemp("model"), request.param, adds_start=True
    )
    return both(folder, max_length=48)


def test_loglikelihood_and_is_greedy(pair):
    ours, theirs = pair
    pairs = [("", "hello"), ("i have ", "two dogs"), ("<s>i have", " no"), (TEXT, " the end")]
    for (found, _), (wanted, _) in zip(
        *(ask(lm, "loglikelihood", pairs) for lm in pair), strict=True
    ):
        assert found == pytest.approx(wanted, abs=1e-3)

    context = theirs.tok_encode("do you like")
    output = theirs.model.generate(torch.tensor([context]), max_new_tokens=4, do_sample=False)
    best = output[0, -4:].tolist()
    replies = [best, best[:1], [*best[:3], best[3] + 1], [best[0] + 1, *best[1:]]]
    requests = [(None, context, reply) for reply in replies]
    for lm in (ours, theirs):
        assert [flag for _, flag in lm._loglikelihood_tokens(requests)] == [1, 1, 0, 0]


def test_loglikelihood_rolling(pair):
    ours, theirs = (ask(lm, "loglikelihood_rolling", [(TEXT,), ("hi",)]) for lm in pair)
    assert ours == pytest.approx(theirs, abs=1e-3)


def test_generate_until(pair):
    settings = [{"until": until, "max_gen_toks": 12} for until in ([], "e", [" t", "a"], ["</s>"])]
    requests = [(text, each) for text in ("do you", "do you like", TEXT) for each in settings]
    ours, theirs = (ask(lm, "generate_until", requests) for lm in pair)
    if pair[0].backend == "seq2seq":  # `hf` lets the reply run on by the prompt's length
        theirs = [text[: len(start)] for text, start in zip(theirs, ours, strict=True)]
    assert ours == theirs
    assert all(ours[::4])


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("kind", ["choices", "letters", "answers"])
def test_a_few_shot_task_gives_the_same_scores(tiny_model, kind, chat):
    dialogues = registry.TASKS.get("personachat").load(DataOptions(sample=True)).dialogues
    ours, theirs = (
        lm_eval.evaluate(
            lm,
            {"tasks": {kind: make_task(kind, dialogues, shots=2, count=6)}},
            apply_chat_template=chat,
            fewshot_as_multiturn=chat,
        )
        for lm in both(tiny_model)
    )
    assert ours["results"] == theirs["results"]
    for found, wanted in zip(ours["samples"][kind], theirs["samples"][kind], strict=True):
        for one, other in zip(found["filtered_resps"], wanted["filtered_resps"], strict=True):
            assert one == pytest.approx(other, abs=1e-3)


def test_sampling_follows_the_seed_and_repeats_differ(tiny_model):
    lm = EngineLM(pretrained=str(tiny_model))

    def draw(seed):
        torch.manual_seed(seed)
        return ask(lm, "generate_until", [("do you", {"temperature": 1, "max_gen_toks": 8})] * 2)

    first = draw(1)
    assert draw(1) == first != draw(2)
    assert first[0] != first[1]


def test_what_the_engine_cannot_do_is_refused(tiny_model):
    with pytest.raises(InputError, match="Unknown option 'parallelize'"):
        EngineLM(pretrained=str(tiny_model), parallelize=True)
    lm = EngineLM(pretrained=str(tiny_model))
    assert len(ask(lm, "generate_until", [("hi", {"num_beams": 1, "max_gen_toks": 1})])) == 1
    with pytest.raises(InputError, match="num_beams"):
        ask(lm, "generate_until", [("hi", {"num_beams": 4})])
    with pytest.raises(InputError, match="max_gen_toks must be under"):
        ask(lm, "generate_until", [("hi", {"max_gen_toks": 1024})])
