"""Tuned models as `--model`: names, folders, and what is refused."""

import io
import json
import math
import shlex
import shutil
import subprocess
import sys

import pytest
import torch
from peft import LoraConfig, PeftModel, PromptTuningConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

import harness
from harness.errors import InputError
from tests.tiny import make_model, make_tokenizer, save_model

from .conftest import QUICK_FLAGS, RUN, contents_of, train

FEW = {"sample": True, "limit": 2, "metrics": "ppl"}


def ppl(model, **options):
    return harness.run("custom", model, **FEW | options).results.metrics["ppl"].value


def save_lora(base, folder, added_tokens=0, **settings):
    model = AutoModelForCausalLM.from_pretrained(base)
    if added_tokens:
        model.resize_token_embeddings(model.config.vocab_size + added_tokens, mean_resizing=False)
    wrapper = get_peft_model(model, LoraConfig(r=4, **settings))
    for weight in wrapper.parameters():
        if weight.requires_grad:
            weight.data += 0.05 * torch.randn_like(weight)
    wrapper.save_pretrained(folder, save_embedding_layers=bool(added_tokens))
    return folder


def peft_ppl(cli, base, adapter):
    """By peft and a plain forward pass."""
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), adapter).eval()
    tokenizer, losses = make_tokenizer(), []
    for line in cli("prompts --task custom --sample --limit 2 --model", base).out.splitlines():
        row = json.loads(line)
        prompt, reply = (tokenizer.encode(t) for t in (row["prompt"], *row["continuations"]))
        logits = model(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 :]
        losses += [-logits[n].log_softmax(-1)[token].item() for n, token in enumerate(reply)]
    return math.exp(sum(losses) / len(losses))


def test_an_ft_checkpoint_is_an_ordinary_peft_adapter(tiny_model, checkpoints, cli):
    found = ppl(checkpoints / "ft")
    assert found == pytest.approx(peft_ppl(cli, tiny_model, checkpoints / "ft"), rel=1e-4)
    assert found < 0.9 * ppl(tiny_model)


@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": "all-linear", "use_rslora": True, "rank_pattern": {"q_proj": 2}},
        {"target_modules": ["q_proj", "down_proj"], "use_dora": True},
        {"target_modules": ["embed_tokens", "v_proj"], "modules_to_save": ["lm_head"]},
    ],
    ids=["rslora", "dora", "embeddings"],
)
def test_any_peft_lora_folder_is_a_model(tiny_model, tmp_path, cli, settings):
    folder = save_lora(tiny_model, tmp_path / "lora", **settings)
    expected = peft_ppl(cli, tiny_model, folder)
    assert ppl(folder) == pytest.approx(expected, rel=1e-4)
    assert ppl(folder, dtype="bfloat16") == pytest.approx(expected, rel=0.05)


def test_an_adapter_may_bring_its_own_tokens_and_template(tiny_model, tmp_path, cli):
    folder = save_lora(tiny_model, tmp_path / "lora", added_tokens=1)
    tokenizer = make_tokenizer()
    tokenizer.add_tokens(["<turn>"], special_tokens=True)
    tokenizer.chat_template = tokenizer.chat_template.replace("<|im_start|>", "<turn>")
    tokenizer.save_pretrained(folder)
    assert '"<turn>system' in cli("prompts --task custom --sample --model lora").out
    assert ppl(folder, out="first") == ppl(folder, out="second")


def test_new_adapter_weights_at_the_same_path_are_a_new_run(tiny_model, tmp_path):
    first, second = (ppl(save_lora(tiny_model, tmp_path / "lora")) for _ in range(2))
    assert first != second


@pytest.mark.parametrize("damage", ["a lost weight", "truncation", "another shape", "no weights"])
def test_a_broken_peft_folder_is_refused(tiny, tmp_path, cli, damage):
    file = save_lora(tiny, tmp_path / "lora") / "adapter_model.safetensors"
    if damage == "a lost weight":
        save_file({n: w.clone() for n, w in list(load_file(file).items())[1:]}, file)
    elif damage == "truncation":
        file.write_bytes(file.read_bytes()[:-100])
    elif damage == "another shape":
        save_model(tiny, hidden_size=16)
    else:
        file.unlink()
    refused = cli(f"{RUN} --model lora")
    assert refused.code == 2
    assert "lora" in refused.err


def test_other_kinds_of_adapter_are_refused_by_name(tiny_model, cli):
    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    config = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    get_peft_model(model, config).save_pretrained("prompt")
    assert "PROMPT_TUNING" in cli(f"{RUN} --model prompt").err


def test_a_new_process_gets_the_loss_that_training_ended_with(tiny, tmp_path):
    """With a beta of 0 and one exchange, the validation loss is half the reply's mean NLL."""
    turns = [{"role": "user", "content": "Who is it?"}, {"role": "assistant", "content": "A king."}]
    data = tmp_path / "data.jsonl"
    data.write_text(f"{json.dumps({'instruction': 'Rule.', 'messages': turns})}\n" * 3)
    checkpoint = train("midi-tiny", sample=False, data=data, beta=0)
    command = "-m harness run --task custom --data data.jsonl --model midi-tiny --metrics ppl"
    done = subprocess.run(
        [sys.executable, *command.split(), "--json"], capture_output=True, text=True
    )
    found = math.log(json.loads(done.stdout)["metrics"]["ppl"]["value"])
    assert found == pytest.approx(2 * checkpoint.manifest.report["validation"]["3"], rel=1e-4)
    assert "3 of these 3 dialogues were in the training data" in done.stderr


def test_a_name_resolves_by_method_base_data_set_and_variant(tiny, cli):
    train("midi-tiny", "light_seen")
    run = "run --sample --limit 1 --metrics ppl --task"
    assert cli(f"{run} light_unseen --model midi-tiny").code == 0
    for other in ("topdial --model midi-tiny", "light_seen --model ft-tiny"):
        assert "has not been trained" in cli(f"{run} {other}").err
    missing = cli(f"{run} light_seen --model midi-tiny --name seed1")
    assert "Other variants, chosen by the --name after the @: midi-tiny." in missing.err
    train("midi-tiny", "light_seen", seed=1, name="seed1")
    values = {
        cli(f"{run} light_seen --model midi-tiny --json {name}").json["metrics"]["ppl"]["value"]
        for name in ("", "--name seed1")
    }
    assert len(values) == 2


def test_training_on_the_sample_does_not_serve_real_data(tiny, tmp_path, cli):
    train("ft-tiny")
    (tmp_path / "mine.jsonl").write_text('{"messages": [{"role": "assistant", "content": "Hi"}]}')
    assert "has not been trained" in cli("run --task custom --data mine.jsonl --model ft-tiny").err


def test_without_a_checkpoint_a_run_gives_the_cost_and_a_command_that_works(tiny, tmp_path, cli):
    refused = cli(f"{RUN} --model midi-tiny --name", "a b; c")
    assert refused.code == 2
    assert "3 steps: 3 epochs over 11 dialogues" in refused.err
    assert "GB on" in refused.err
    assert not (tmp_path / "runs").exists()
    command = refused.err.partition("To train it: harness ")[2].splitlines()[0]
    assert cli("", *shlex.split(command)).code == 0
    assert cli(f"{RUN} --model midi-tiny --name", "a b; c").code == 0


def test_the_train_flag_trains_on_all_the_data_once(tiny, cli):
    assert "Training on 11 dialogues" in cli(f"{RUN} --model midi-tiny --train --seed 5").err
    again = cli(f"{RUN} --model midi-tiny --train")
    assert again.json["dialogues"] == 2
    assert "Training" not in again.err


@pytest.mark.parametrize("answer", ["y\n", "\n", ""])
def test_a_terminal_is_offered_the_training(tiny, tmp_path, monkeypatch, answer):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdin", Terminal(answer))
    monkeypatch.setattr(sys, "stderr", Terminal())
    if answer == "y\n":
        assert ppl("ft-tiny") > 1
    else:
        with pytest.raises(InputError, match="was not trained"):
            ppl("ft-tiny")
    assert "Train it now? [y/N]" in sys.stderr.getvalue()
    assert (tmp_path / "checkpoints").exists() == (answer == "y\n")


def test_a_checkpoint_for_another_base_is_refused_and_a_moved_base_is_not(tiny, tmp_path, cli):
    folder = train("midi-tiny").path
    before, expected = contents_of(folder), ppl("midi-tiny")
    shutil.copytree(tiny, "moved")
    make_model(seed=1).save_pretrained(tiny)
    for model in ("midi-tiny", folder):
        refused = cli(RUN, "--model", model)
        assert refused.code == 2
        assert "is for another base" in refused.err
    assert contents_of(folder) == before
    (tmp_path / "harness.toml").write_text('[models]\ntiny = "moved"\n')
    assert ppl("midi-tiny", out="again") == pytest.approx(expected)


@pytest.mark.parametrize(
    "file",
    ["ft/adapter_model.safetensors", "midi/user/adapter_model.safetensors", "midi/manifest.json"],
)
@pytest.mark.parametrize("lost", [False, True], ids=["truncated", "lost"])
def test_a_damaged_checkpoint_is_refused(checkpoints, cli, file, lost):
    path = checkpoints / file
    path.write_bytes(path.read_bytes()[:200])
    if lost:
        path.unlink()
    refused = cli(RUN, "--model", checkpoints / file.partition("/")[0])
    assert refused.code == 2
    assert path.name in refused.err


def test_a_checkpoint_of_a_later_format_is_refused(checkpoints, cli):
    (checkpoints / "ft/manifest.json").write_text('{"format": 2}')
    assert "format 2" in cli(RUN, "--model", checkpoints / "ft").err


@pytest.mark.parametrize(
    ("model", "message"),
    [("tiny", "not a model to train"), ("midi-vicuan", "Did you mean vicuna?"), ("ft-", "ft-BASE")],
)
def test_only_a_tunable_name_trains(tiny, cli, model, message):
    refused = cli(f"train --task custom {QUICK_FLAGS} --model {model}")
    assert refused.code == 2
    assert message in refused.err


@pytest.mark.pretrained
def test_a_real_model_learns(cli):
    flags = "--task personachat --sample --limit 1"
    tuning = "--max-rounds 2 --max-steps 2 --warmup 0 --learning-rate 2e-3"
    assert cli(f"train {flags} --model midi-smollm2 {tuning}").code == 0
    tuned, base = (
        cli(f"run {flags} --metrics ppl --json --model {model}").json["metrics"]["ppl"]["value"]
        for model in ("midi-smollm2", "smollm2")
    )
    assert tuned < base


def test_importing_bitsandbytes_fetches_no_kernel(tmp_path):
    (tmp_path / "kernels.py").write_text("print('imported')")
    script = "from harness.local.loading import import_bitsandbytes as load\n"
    script += "print(load()); import kernels"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "imported"]
    assert "kernel" not in done.stderr
