import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness.classifier import CLASSIFIERS, ClassifierOptions, Passage
from harness.estimators import trainer
from harness.estimators.probe import PAIRS
from harness.options import ScoringOptions

from .conftest import chat, train, write_lines
from .encoders import relabelled, write_dnli

QUICK = "--max-steps 2 --negatives 1 --base"


@pytest.mark.parametrize("task", ["light_seen", "topdial", "personachat"])
def test_a_run_finds_the_estimator_once_it_is_trained(cli, encoder, task):
    run = f"run --task {task} --model gold --sample --metrics consistency --json"
    assert f"harness train-estimator --task {task} --sample" in cli(run).err
    trained = cli(f"train-estimator --task {task} --sample {QUICK}", encoder)
    assert trained.code == 0, trained.err
    assert all(name in trained.out for name in ("AUC", "Brier", "Calibration", "report.svg"))
    found = cli(run).json["metrics"]["consistency"]
    assert found["value"] == found["parts"]["references"]["value"]
    assert set(found["details"]["estimator"]) == {"base", "auc", "brier", "calibration_error"}


@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        ("cpu", "float32"),
        pytest.param("cuda", "float32", marks=pytest.mark.cuda),
        pytest.param("cuda", "bfloat16", marks=pytest.mark.cuda),
    ],
)
def test_it_learns_what_can_be_learned(encoder, device, dtype):
    lines = ["i", "yes", "a", "yes yes", "the", "yes yes yes"]
    data = write_lines("d.jsonl", [chat(*lines, id=n, persona=[f"{n}"]) for n in range(20)])
    options = {"max_steps": 30, "learning_rate": 3e-3, "device": device, "dtype": dtype}
    options["protocol"] = "paper"  # with no repeated lines, a reply's words decide its label
    checkpoint = train("consistency", "custom", base=str(encoder), data=data, **options)
    assert checkpoint.manifest.report["quality"]["auc"]["value"] > 0.95
    assert checkpoint.manifest.recipe.settings["warmup"] == 0.1
    scorer = CLASSIFIERS.get("consistency").open(str(checkpoint.path), ScoringOptions())
    good, bad = scorer.predict([Passage(("7", "User: i"), reply) for reply in ("yes", "the")])
    assert good["consistent"] > 0.5 > bad["consistent"]


def test_an_interrupted_training_resumes_to_the_same_weights(encoder):
    options = {"base": str(encoder), "sample": True, "max_steps": 4, "save_every": 0}
    whole, stages = train("consistency", "custom", out="whole", **options), []

    @contextmanager
    def progress(label, total):
        done = iter(range(1, total + 1))
        stages.append((label, total))

        def advance(count):
            if len(stages) == 1 and next(done) == 3:
                raise KeyboardInterrupt

        yield advance

    kind, parsed = CLASSIFIERS.get("consistency"), ClassifierOptions(out="cut", **options)
    with pytest.raises(KeyboardInterrupt):
        kind.train("custom", parsed, progress)
    for _ in range(2):
        resumed = kind.train("custom", parsed, progress)
    assert [total for label, total in stages if label == "Training"] == [4, 2]
    assert resumed.manifest.files["model.safetensors"] == whole.manifest.files["model.safetensors"]


def test_a_new_process_loads_the_logits_that_training_left(encoder, monkeypatch):
    models, with_head = [], trainer.load_with_head
    monkeypatch.setattr(
        trainer, "load_with_head", lambda *a: models.append(with_head(*a)) or models[0]
    )
    options = {"sample": True, "max_steps": 3, "learning_rate": 1e-2, "device": "cpu"}
    folder = train("consistency", "custom", base=str(encoder), **options).path
    script = (
        "import sys, torch; from transformers import AutoModelForSequenceClassification as Auto;"
        "print(Auto.from_pretrained(sys.argv[1])(torch.tensor([[2, 9, 8, 3]])).logits[0].tolist())"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script, folder]))
    trained = models[0](torch.tensor([[2, 9, 8, 3]])).logits[0].tolist()
    assert loaded == pytest.approx(trained, abs=1e-5)


def test_only_the_papers_protocol_trains_on_the_test_splits(cli, encoder):
    lines = (files("harness.tasks") / "samples/light.jsonl").read_text().splitlines(keepends=True)
    for index, split in enumerate(["train", "valid", "test", "test_unseen"]):
        Path(f"light_{split}.jsonl").write_text("".join(lines[index::4]))
    command = "train-estimator --task light_seen --data ."
    run = "run --task light_unseen --model gold --data . --metrics consistency --json"

    def measured(outcome):
        found = outcome.json["metrics"]["consistency"]
        return found["signature"].split("|")[-2], found["details"]["seen_in_training"]

    assert cli(f"{command} {QUICK}", encoder).code == 0
    unlike = cli(run, "--protocol", "paper")
    assert measured(unlike) == ("trained-on:train", 0)
    assert "not trained on the test splits" in unlike.err
    assert cli(f"{command} --protocol paper {QUICK}", encoder).code == 0
    assert measured(cli(run, "--protocol", "paper")) == ("trained-on:train+test", 3)
    assert measured(cli(run)) == ("trained-on:train", 0)
    seen = json.loads(Path("checkpoints/light/consistency@paper/seen.json").read_text())
    assert len(seen["dialogues"]) == 9


def test_fine_tuning_keeps_an_nli_heads_label_order(cli, nli_model, tmp_path):
    base = relabelled(nli_model, tmp_path / "base", ["CONTRADICTION", "entailment", "neutral"])
    data = write_dnli(tmp_path / "dnli", PAIRS)
    assert cli("train-estimator --kind nli --max-steps 1 --base", base, "--data", data).code == 0
    config = json.loads(Path("checkpoints/dnli/nli/config.json").read_text())
    assert config["label2id"] == {"contradiction": 0, "entailment": 1, "neutral": 2}
    run = "run --task personachat --model gold --sample --limit 1 --nli dnli --force-nli --json"
    assert "nli:local" in cli(run).json["metrics"]["c_score"]["signature"]


def test_settings_come_from_the_project_file(cli, encoder):
    Path("harness.toml").write_text(
        f"[estimator]\nbase = '{encoder}'\nmax_steps = 9\nnegatives = 2"
    )
    manifest = cli("train-estimator --task custom --sample --max-steps 1 --json").json
    assert (manifest["report"]["steps"], manifest["recipe"]["settings"]["negatives"]) == (1, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name it with --task"),
        ("--task custom --sample --kind nil", "Choose from: consistency"),
        ("--task custom --sample --negatives 0", "negatives"),
        ("--task custom --sample --max-length 8", "Raise --max-length"),
        ("--task custom --data mute.jsonl", "give no negatives"),
        ("--kind nli --sample", "No NLI pairs are bundled"),
        ("--kind nli --data .", "line 2: the label 'maybe' is not"),
    ],
)
def test_bad_input_is_named_and_leaves_no_checkpoint(cli, encoder, arguments, message):
    write_lines("mute.jsonl", [chat("hi", "hello"), chat("hey", "hello")])
    pairs = [{"sentence1": "a", "sentence2": "b", "label": name} for name in ("neutral", "maybe")]
    for split in ("train", "dev"):
        write_lines(f"dialogue_nli_{split}.jsonl", pairs)
    outcome = cli(f"train-estimator {arguments} --base", encoder)
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err
    assert not list(Path().rglob("manifest.json"))


def test_a_base_that_lacks_part_of_its_encoder_is_refused(cli, encoder):
    shutil.copytree(encoder, "base")
    weights = load_file(encoder / "model.safetensors")
    del weights["bert.encoder.layer.1.output.dense.weight"]
    save_file(weights, "base/model.safetensors")
    outcome = cli(f"train-estimator --task custom --sample {QUICK} base")
    assert outcome.code == 2
    assert "lacks bert.encoder.layer.1.output.dense.weight" in outcome.err
