"""What training left in memory is what a new process loads: every adapter, head and memory."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from harness.adapters.engine import Continuation, Engine, Role, engine, tokens
from harness.adapters.lmedr import trainer as lmedr_trainer
from harness.adapters.tuning import trainer as tuning_trainer
from harness.models.names import open_model
from harness.options import RunOptions
from harness.plugins import registry
from harness.provider import Job, ModelSpec
from tests.lmedr.oracle import make_bart
from tests.tiny import make_model, make_tokenizer
from tests.tuning.conftest import train


def log_probabilities(model, method):
    """Of many next tokens, after a turn of each speaker."""
    user = Role.USER if method == "midi" else Role.AGENT
    heard = np.concatenate([tokens([10, 11, 12]), tokens([20, 21], user)])
    prompts = [heard, np.concatenate([heard, tokens([30, 31])])]
    items = [
        Continuation(np.concatenate([prompt, tokens([last])]), len(prompt))
        for prompt in prompts
        for last in range(5, 45)
    ]
    return [value for _, value in sorted(Engine(model).score(items))]


@torch.inference_mode()
def logits_and_heads(model):
    encoded = model.eval().get_encoder()(torch.tensor([[1, 9, 8, 7, 2]]))
    first = encoded[0][:, 0]
    reads = model.read_entailment(first), model.read_discourse(first)
    reply = torch.tensor([[model.config.decoder_start_token_id, 20, 21]])
    outputs = [model(reply, sum(reads), encoded).logits, *reads, model.classification_head(first)]
    return torch.cat([output.flatten() for output in outputs]).tolist()


def load_all():
    task, options = registry.TASKS.get("personachat"), RunOptions(sample=True)
    job = Job("personachat", task, task.load(options), options)
    ft, midi, lmedr = (
        open_model(ModelSpec(model=name, device="cpu"), job) for name in ("./ft", "./midi", "./lm")
    )
    found = {"ft": ft.load_model(), "midi": midi.load_model()}
    found = {method: log_probabilities(model, method) for method, model in found.items()}
    print(json.dumps(found | {"lmedr": logits_and_heads(lmedr.model)}))


def test_a_new_process_gets_the_outputs_of_the_trained_model(tiny_model, monkeypatch, request):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(engine, "pack_weights", lambda model: None)  # peft's layers cannot take it
    models = []
    for module in (tuning_trainer, lmedr_trainer):

        def fit(model, *arguments, fit=module.fit):
            models.append(model)
            return fit(model, *arguments)

        monkeypatch.setattr(module, "fit", fit)
    make_bart(init_std=0.05).save_pretrained("bart")
    make_tokenizer(None).save_pretrained("bart")
    small = {"limit": 2, "validation_size": 1, "device": "cpu"}
    for method in ("ft", "midi"):
        train(f"{method}-{tiny_model}", "personachat", out=Path(method), **small)
    train("lmedr", "personachat", base="bart", out=Path("lm"), **small)
    ft, midi, lmedr = models

    script = f"import sys; sys.path.append({str(request.config.rootpath)!r})\n"
    script += f"from {__name__} import load_all; load_all()"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    assert loaded["lmedr"] == pytest.approx(logits_and_heads(lmedr), abs=1e-4)
    for method, model in {"ft": ft, "midi": midi}.items():
        assert loaded[method] == pytest.approx(log_probabilities(model, method), abs=1e-4)
        untrained = log_probabilities(make_model(), method)
        assert loaded[method] != pytest.approx(untrained, abs=1e-2)
