from itertools import pairwise
from pathlib import Path
from random import Random

import pytest
import torch
from safetensors.torch import load_file

from harness.adapters.lmedr import losses, trainer
from harness.adapters.lmedr.loading import LmedrFiles
from harness.adapters.lmedr.stages import (
    Entailment,
    TrainingTurn,
    TwoStageSchedule,
    turns_of,
    with_few_distractors,
)
from harness.provider import ModelSpec
from tests.augment.root import write_root
from tests.lmedr.oracle import END

TRAIN = "train --task personachat --model lmedr --sample --learning-rate 1e-2 --base"
THINGS = ("tea", "rain", "music")
SMALL = ("--limit", 2, "--batch-size", 4, "--validation-size", 1, "--device", "cpu")


def test_the_four_losses_are_the_plain_ones(published, oracle, dialogues):
    source, rows = LmedrFiles(ModelSpec(model=str(published))), []
    model = source.load(torch.float32, torch.device("cpu"))
    model.model.encoder.register_forward_hook(lambda _, __, out: rows.append(len(out[0])))
    turns = [with_few_distractors(c, Random(0)) for d in dialogues[:2] for c in turns_of(d)]
    found = torch.stack(losses.dialogue_losses(model, source.inputs, turns), dim=1)
    assert sum(rows) == len(turns) + 2
    first, second = (m / m.norm(dim=1, keepdim=True) for m in (model.memory1, model.memory2))
    for (request, replies), own in zip(turns, found.tolist(), strict=True):
        encoded, targets = oracle.encode(request), [*oracle.ids(replies[-1]), END]
        scores, logprobs = zip(*(oracle.weigh(encoded, text) for text in replies), strict=True)
        expected = [
            -logprobs[-1] / len(targets),
            -oracle.linear("bow_head", encoded[1]).log_softmax(0)[targets].mean().item(),
            -torch.tensor(scores).log_softmax(0)[-1].item(),
            (first @ second.T).square().sum().sqrt().item(),
        ]
        assert own == pytest.approx(expected, abs=1e-3)


def test_each_epoch_has_pairs_and_then_every_turn(dialogues):
    turns = [turn for dialogue in dialogues for turn in turns_of(dialogue)]
    examples = [*(Entailment(str(n), "") for n in range(40)), *turns]
    schedule = TwoStageSchedule(learning_rate=1, batch_size=4, epochs=2, pairs=40)
    batches = list(schedule.batches(examples))
    assert len(batches) == schedule.steps(len(examples))
    for epoch in (batches[: len(batches) // 2], batches[len(batches) // 2 :]):
        assert [len(batch) for batch in epoch[:3]] == [16, 16, 8]
        later = [turn for batch in epoch[3:] for turn in batch]
        assert sorted(t.request.key for t in later) == sorted(t.request.key for t in turns)
        assert {len(turn.replies) for turn in later} == {5}
    short = schedule.model_copy(update={"max_steps": 3}).batches(examples)
    assert [type(batch[0]) for batch in short] == [Entailment, TrainingTurn, TrainingTurn]


def watch(monkeypatch, before_pass):
    def summed_loss(model, inputs, examples):
        before_pass(model, examples)
        return losses.summed_loss(model, inputs, examples)

    monkeypatch.setattr(trainer, "summed_loss", summed_loss)


def test_the_entailment_memory_moves_only_in_its_own_stage(cli, bart, monkeypatch):
    seen = []
    watch(monkeypatch, lambda m, e: seen.append((e[0], m.memory1.clone(), m.memory2.clone())))
    assert cli(TRAIN, bart, *SMALL, "--epochs", 2).code == 0
    moved = {
        (type(example), not torch.equal(first, after[1]), not torch.equal(second, after[2]))
        for (example, first, second), after in pairwise(seen)
        if not all(
            map(torch.equal, (first, second), after[1:], strict=True)
        )  # else it was a validation
    }
    assert moved == {(Entailment, True, False), (TrainingTurn, False, True)}


def test_an_interrupted_training_resumes_to_the_same_weights(cli, bart, monkeypatch, tmp_path):
    options, passes = (*SMALL, "--max-steps", 6, "--save-every", 0, "--out"), []
    assert cli(TRAIN, bart, *options, "whole").code == 0

    def interrupt(model, examples):
        passes.append(examples)
        if len(passes) == 5:
            raise KeyboardInterrupt

    watch(monkeypatch, interrupt)
    assert cli(TRAIN, bart, *options, "parts").code == 3
    assert "Resuming from step 3" in cli(TRAIN, bart, *options, "parts").err
    whole, parts = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "parts"))
    torch.testing.assert_close(parts, whole)


def test_a_tiny_model_overfits_a_few_dialogues(cli, bart):
    data = "".join(
        f"1 your persona: i like {thing} .\n2 hi\ti like {thing} .\t\t"
        + "|".join(f"i like {other} ." for other in sorted(THINGS, key=thing.__eq__))
        + "\n"
        for thing in THINGS
    )
    write_root(Path(), data)
    options = ("--batch-size", 3, "--epochs", 1, "--max-steps", 120, "--dropout", 0, "--data", ".")
    trained = cli(TRAIN.replace("--sample", "--json"), bart, *options).json
    assert trained["format"] == 1
    run = "run --task personachat --data . --metrics hits@1,ppl,f1 --json --model"
    for name in ("lmedr", trained["checkpoint"]):
        found = {k: v["value"] for k, v in cli(run, name).json["metrics"].items()}
        assert found == pytest.approx({"hits@1": 1, "f1": 1, "ppl": 1}, abs=0.25)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_half_precision_trains_and_runs(cli, bart, device):
    shared = ("--dtype", "bfloat16", "--device", device, "--limit", 1)
    options = ("--max-steps", 3, "--micro-batch-size", 3, "--gradient-checkpointing")
    outcome = cli(TRAIN, bart, *shared, *options)
    assert outcome.code == 0, outcome.err
    run = "run --task personachat --sample --model lmedr --max-new-tokens 4 --json --metrics"
    assert cli(run, "hits@1,ppl,f1", *shared).json["metrics"]["ppl"]["value"] < 1000


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --task personachat --sample --model lmedr", "harness train --task personachat"),
        ("train --task light_seen --sample --model lmedr", "--task personachat"),
        ("train --task personachat --sample --model lmedr-aug", "harness augment"),
    ],
)
def test_refusals(cli, command, message):
    outcome = cli(command, *(["--metrics", "f1"] if command.startswith("run") else []))
    assert outcome.code == 2
    assert message in outcome.err


def test_the_base_must_be_bart(cli, tiny_model):
    assert "built on BART" in cli(TRAIN, tiny_model).err
