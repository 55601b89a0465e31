import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness.classifier import CLASSIFIERS, ClassifierOptions
from harness.estimators import models, nli
from harness.estimators.probe import PAIRS
from harness.util.progress import silent

from .stand_ins import NegationNli, WordEmbedder


def train(kind, task, **options):
    return CLASSIFIERS.get(kind).train(task, ClassifierOptions.parse(options), silent)


def write_lines(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return Path(name)


def chat(*texts, **fields):
    roles = ("user", "assistant")
    messages = [{"role": roles[i % 2], "content": text} for i, text in enumerate(texts)]
    return {"messages": messages, **fields}


def verdicts(run, metric):
    key = run.results.metrics[metric].details["scorer_key"]
    return [sample.verdicts[key] for sample in run.samples.values()]


@pytest.fixture
def stand_ins(monkeypatch):
    """Puts foreseeable models, which record their inputs, in place of the downloaded ones."""
    found = SimpleNamespace(nli=NegationNli(), embedder=WordEmbedder(), opened=0)

    def open_nli(*_):
        found.opened += 1
        return found.nli

    monkeypatch.setattr(nli, "open_nli", open_nli)
    monkeypatch.setattr(models, "LazyEmbedder", lambda *_: found.embedder)
    return found


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    from .encoders import save_encoder

    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def estimator(encoder, tmp_path_factory):
    """For `custom` data, and barely trained."""
    out = tmp_path_factory.mktemp("estimator")
    options = {"base": str(encoder), "sample": True, "max_steps": 3, "max_length": 128}
    return train("consistency", "custom", out=out, **options).path


@pytest.fixture(scope="session")
def nli_model(encoder, tmp_path_factory):
    """It has learned the probe's pairs by heart."""
    from .encoders import write_dnli

    data, out = write_dnli(tmp_path_factory.mktemp("dnli"), PAIRS), tmp_path_factory.mktemp("nli")
    schedule = {"max_steps": 80, "learning_rate": 5e-3, "batch_size": 40, "dropout": 0}
    return train("nli", None, base=str(encoder), data=data, out=out, **schedule).path
