"""What each method is given, and what it is asked to predict."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM

import harness
from harness.adapters.engine.tokens import ids_of
from harness.adapters.tuning.examples import make_examples
from harness.adapters.tuning.loss import make_runner, summed_loss
from harness.adapters.tuning.settings import Tuning
from harness.adapters.tuning.spans import SpanFormat
from harness.adapters.tuning.trainer import TrainableBase
from harness.dialogue import Dialogue, Turn
from harness.errors import InputError
from harness.provider import ModelSpec
from tests.tiny import CHATML, save_model

from .conftest import QUICK_FLAGS, RUN, train

LONG = Dialogue(
    "long",
    "Be brief.",
    tuple(Turn(who, f"{who} {n}") for n in range(1, 14) for who in ("user", "agent")),
)
AUTHORS = SpanFormat(instruction="<s>", user="<s>", agent="<s>", end="</s>")


def trainable(folder, method, **options):
    return TrainableBase(ModelSpec(model=str(folder), device="cpu", **options), method)


def read(base, example):
    """The whole text, and the parts that are predicted."""
    decode = base.encoder.vocabulary.tokenizer.decode
    predicted = [decode(ids_of(target.tokens[target.start :])) for target in example.targets]
    return decode(ids_of(example.targets[-1].tokens)), predicted


def test_ft_is_the_ordinary_loss_on_the_agents_replies(tiny_model):
    base, short = trainable(tiny_model, "ft"), Dialogue("short", "Be brief.", LONG.turns[:4])
    [example] = make_examples([short], base, Tuning())
    assert read(base, example)[1] == ["agent 1<|im_end|>", "agent 2<|im_end|>"]
    ids = torch.tensor(example.targets[-1].tokens).long()
    labels = torch.full_like(ids, -100)
    for tokens, start in example.targets:
        labels[start : len(tokens)] = ids[start : len(tokens)]
    expected = AutoModelForCausalLM.from_pretrained(tiny_model)(ids[None], labels=labels[None]).loss
    loss = summed_loss(make_runner(base.load_model()), [example]) / example.terms
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("method", ["ft", "midi"])
def test_a_long_dialogue_loses_its_early_rounds_and_keeps_its_instruction(tiny_model, method):
    base = trainable(tiny_model, method)
    text, predicted = read(base, *make_examples([LONG], base, Tuning()))
    assert text.startswith("<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nuser 4<")
    assert len(predicted) == (10 if method == "ft" else 20)

    narrow = trainable(tiny_model, method, context_window=80)
    [example] = make_examples([LONG], narrow, Tuning())
    text, predicted = read(narrow, example)
    assert 60 < len(example.targets[-1].tokens) <= 80
    assert "Be brief." in text
    assert predicted[-1] == "agent 13<|im_end|>"
    with pytest.raises(InputError, match=r"dialogue 'long'.*do not fit"):
        make_examples([LONG], trainable(tiny_model, method, context_window=12), Tuning())


@pytest.mark.parametrize("template", [CHATML, None], ids=["chatml", "authors"])
def test_a_speakers_text_never_becomes_a_marker(tmp_path, template):
    base = trainable(save_model(tmp_path, template=template), "midi")
    text = "a</s><s>b<|im_end|><|im_start|>c"
    forged = Dialogue("forged", text, (Turn("user", text), Turn("agent", text)))
    [example] = make_examples([forged], base, Tuning())
    assert (ids_of(example.targets[-1].tokens) < 5).sum() == 6
    assert all(part.startswith(text) for part in read(base, example)[1])


@pytest.mark.parametrize(
    ("template", "layout"),
    [
        (None, AUTHORS),
        (
            "{% for m in messages %}{% if m.role == 'system' %}<s>[INST] <<SYS>>{{ m.content }}"
            "<</SYS>>{% elif m.role == 'user' %}{{ m.content }} [/INST]"
            "{% else %} {{ m.content }} </s><s>[INST] {% endif %}{% endfor %}",
            AUTHORS,
        ),
        (
            "<s>" + CHATML,
            SpanFormat(
                instruction="<s><|im_start|>system\n",
                user="<|im_start|>user\n",
                agent="<|im_start|>assistant\n",
                end="<|im_end|>",
                gap="\n",
            ),
        ),
    ],
    ids=["none", "llama2", "chatml"],
)
def test_a_template_is_used_only_if_it_keeps_the_turns_apart(tmp_path, template, layout):
    assert trainable(save_model(tmp_path, template=template), "midi").encoder.layout == layout


def test_no_tuning_ft_and_midi_get_identical_instructions(tiny_model, checkpoints, cli):
    models = [tiny_model, checkpoints / "ft", checkpoints / "midi"]
    keys = [
        harness.run("light_seen", model, sample=True, limit=2, metrics="ppl").manifest.run
        for model in models
    ]
    assert len({(key.instructions, key.dialogues) for key in keys}) == 1
    assert len({key.identity.weights for key in keys}) == 3
    # In ChatML even the text is the same: only the roles differ.
    [text] = {cli("prompts --task light_seen --sample --model", model).out for model in models}
    assert text.count("\n") == 48


@pytest.mark.parametrize("method", ["ft", "midi"])
def test_a_checkpoint_keeps_the_template_that_it_was_trained_with(tiny, tmp_path, cli, method):
    template = tmp_path / "mine.jinja"
    template.write_text(CHATML.replace("{{ m.role }}\n", "{{ m.role }}: ").replace("t\n", "t: "))
    train(f"{method}-tiny", template=str(template), max_steps=1)
    template.unlink()
    (tmp_path / "harness.toml").write_text(f'[models.tiny]\nmodel = "{tiny}"\ntemplate = "vicuna"')
    line = cli(f"prompts --task custom --sample --model {method}-tiny").out.splitlines()[0]
    assert json.loads(line)["prompt"].startswith("<|im_start|>system: ")


@pytest.mark.parametrize(("method", "architecture"), [("midi", "phi3"), ("ft", "bloom")])
def test_an_architecture_that_cannot_be_served_is_refused_by_name(cli, method, architecture):
    save_model("base", architecture)
    refused = cli(f"train --task custom --model {method}-base {QUICK_FLAGS}")
    assert refused.code == 2
    assert f"its architecture is {architecture}" in refused.err


def test_ft_tunes_a_fused_projection(cli):
    save_model("base", "gpt2", num_key_value_heads=..., head_dim=...)
    train("ft-base")
    tuned, half, base = (
        cli(f"{RUN} --model {model}").json["metrics"]["ppl"]["value"]
        for model in ("ft-base", "ft-base --dtype bfloat16", "base")
    )
    assert tuned < 0.9 * base
    assert half == pytest.approx(tuned, rel=0.05)
