"""The loop: what it learns must not depend on kills, micro-batches or processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness.errors import InputError, RunError
from harness.plugins.options import with_plugins
from harness.training import api
from harness.training.api import TrainOptions
from harness.training.checkpoint import Checkpoint
from harness.training.schedule import Schedule
from harness.util.lock import hold

from .conftest import QUICK, QUICK_FLAGS, RUN, contents_of, train, weights_of


def assert_same_weights(first, second, tolerance):
    first, second = weights_of(first), weights_of(second)
    assert all(weight.abs().max() > 0 for weight in first.values())
    torch.testing.assert_close(first, second, atol=tolerance, rtol=0)


def interrupt(model, step, **options):
    """Train up to `step`, with a snapshot after each step before it."""

    @contextmanager
    def progress(label, total):
        steps = iter(range(1, total + 1))

        def advance(count):
            if next(steps) == step:
                raise KeyboardInterrupt

        yield advance

    with pytest.raises(KeyboardInterrupt):
        api.train(
            "custom", model, with_plugins(TrainOptions)(**QUICK | options, save_every=0), progress
        )


def test_each_epoch_has_each_example_once_in_an_order_set_by_the_seed():
    schedule = Schedule(learning_rate=1, batch_size=4, epochs=2)
    batches = schedule.batches(range(10))
    first, second = ([next(batches) for _ in range(3)] for _ in range(2))
    assert schedule.steps(10) == 6
    assert [len(batch) for batch in first] == [4, 4, 2]
    assert sorted(n for batch in first for n in batch) == list(range(10))
    assert first != second
    assert next(schedule.model_copy(update={"seed": 1}).batches(range(10))) != first[0]


def test_the_defaults_are_the_papers(tiny, cli):
    result = cli("train --task custom --sample --model midi-tiny --json").json
    expected = {
        "rank": 8, "alpha": 16, "dropout": 0.05, "learning_rate": 2e-5, "decay": "cosine",
        "warmup": 0.03, "batch_size": 16, "epochs": 3, "max_rounds": 10, "beta": 1,
        "user_values": "shared",
    }  # fmt: skip
    assert expected.items() <= result["recipe"]["settings"].items()
    assert result["format"] == 1
    assert result["recipe"]["base"]["model"] == str(tiny)
    assert list(result["report"]["validation"]) == ["1", "2", "3"]


def test_options_win_over_the_project_file(tiny, tmp_path, cli):
    project = tmp_path / "harness.toml"
    project.write_text(project.read_text() + "[train]\nrank = 2\nbeta = 0.5\nmax_steps = 1\n")
    found = cli("train --task custom --sample --model midi-tiny --beta 0.25 --json").json
    assert {"rank": 2, "beta": 0.25, "max_steps": 1}.items() <= found["recipe"]["settings"].items()
    project.write_text(project.read_text() + "epocs = 2\n")
    refused = cli("train --task custom --sample --model midi-tiny")
    assert refused.code == 2
    assert "[train]" in refused.err
    assert "Did you mean epochs?" in refused.err


@pytest.mark.parametrize("task", ["light_seen", "topdial", "personachat"])
@pytest.mark.parametrize("method", ["ft", "midi"])
def test_every_task_trains_and_its_validation_loss_falls(tiny, task, method):
    checkpoint = train(f"{method}-tiny", task, max_steps=3, limit=3)
    first, _, last = checkpoint.manifest.report["validation"].values()
    assert last < first


@pytest.mark.parametrize("method", ["ft", "midi"])
def test_micro_batches_and_recomputation_do_not_change_what_is_learned(tiny, method):
    whole = train(f"{method}-tiny", dropout=0)
    split = train(
        f"{method}-tiny", dropout=0, name="split", micro_batch_size=1, gradient_checkpointing=True
    )
    assert_same_weights(whole.path, split.path, 1e-3)


def test_two_processes_learn_what_one_does(tiny, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # 11 dialogues in batches of 5: the last batch leaves one process without any.
    quick = QUICK_FLAGS.replace("--batch-size 4", "--batch-size 5")
    flags = f"{quick} --dropout 0 --device cpu --save-every 0 --out two"
    launch = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    command = f"-m torch.distributed.run {launch} -m harness train --task custom --model midi-tiny"
    done = subprocess.run(
        [sys.executable, *command.split(), *flags.split()],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "two\n"), done.stderr
    assert done.stderr.count("validation loss") == 1
    one = train("midi-tiny", batch_size=5, dropout=0, device="cpu")
    two = Checkpoint(tmp_path / "two")
    assert_same_weights(one.path, two.path, 1e-3)
    assert two.manifest.recipe == one.manifest.recipe
    for key in ("train_loss", "validation"):
        assert two.manifest.report[key] == pytest.approx(one.manifest.report[key], rel=1e-4)


def test_a_killed_training_resumes_to_the_same_weights(tiny, tmp_path, cli):
    flags = QUICK_FLAGS.replace("--max-steps 3", "--max-steps 14")
    command = f"train --task custom --model midi-tiny {flags} --device cpu"
    arguments = f"-m harness {command} --save-every 0 --out killed".split()
    with subprocess.Popen([sys.executable, *arguments]) as child:
        seals = "killed/.training/*/checkpoint-1/whole", "killed/.training/*/checkpoint-2/whole"
        while child.poll() is None and not any(any(tmp_path.glob(seal)) for seal in seals):
            time.sleep(0.002)
        child.kill()
    assert child.returncode == -signal.SIGKILL
    assert "unfinished" in cli(RUN, "--model", "killed").err
    assert "Resuming from step" in cli(f"{command} --out killed").err
    assert cli(f"{command} --out straight").code == 0
    assert_same_weights(tmp_path / "killed", tmp_path / "straight", 1e-4)
    assert not (tmp_path / "killed/.training").exists()


@pytest.mark.parametrize("damage", ["later snapshot", "only snapshot"])
def test_a_half_written_snapshot_is_not_resumed(tiny, tmp_path, cli, damage):
    interrupt("ft-tiny", step=3, out=tmp_path / "cut")
    [snapshot] = tmp_path.glob("cut/.training/*/checkpoint-*")
    folder = snapshot if damage == "only snapshot" else snapshot.with_name("checkpoint-3")
    folder.mkdir(exist_ok=True)
    (folder / "optimizer.pt").write_bytes(b"PK")
    resumed = cli(f"train --task custom --model ft-tiny {QUICK_FLAGS} --out cut")
    assert ("starts again" if damage == "only snapshot" else "from step 2 of 3") in resumed.err
    assert_same_weights(tmp_path / "cut", train("ft-tiny").path, 1e-4)


def test_a_training_can_resume_with_smaller_micro_batches(tiny):
    interrupt("midi-tiny", step=2, dropout=0, name="cut")
    resumed = train("midi-tiny", dropout=0, name="cut", micro_batch_size=1)
    assert_same_weights(resumed.path, train("midi-tiny", dropout=0).path, 1e-3)


def test_a_different_checkpoint_is_replaced_only_when_asked(tiny):
    folder = train("midi-tiny").path
    (folder / "notes.md").write_text("mine")
    before = contents_of(folder)
    train("midi-tiny")
    with pytest.raises(InputError, match=r"different checkpoint \(.*beta: 1.0, not 0.5\)"):
        train("midi-tiny", beta=0.5)
    assert train("midi-tiny", beta=0.5, name="half").path.name == "midi-tiny@half"
    assert contents_of(folder) == before
    interrupt("midi-tiny", step=2, beta=0.5, overwrite=True)
    assert before.items() <= contents_of(folder).items()
    train("ft-tiny", out=folder, overwrite=True)
    assert list(folder.rglob("adapter_model.*")) == [folder / "adapter_model.safetensors"]
    assert (folder / "notes.md").read_text() == "mine"


def test_other_folders_are_never_written(tiny, tmp_path):
    with pytest.raises(InputError, match="is not a checkpoint"):
        train("ft-tiny", out=tiny, overwrite=True)
    with hold(tmp_path / "busy"), pytest.raises(InputError, match="Another process"):
        train("ft-tiny", out=tmp_path / "busy")


def test_a_nan_stops_training_and_leaves_the_last_good_checkpoint(tiny):
    folder = train("ft-tiny").path
    before = contents_of(folder)
    with pytest.raises(RunError, match=r"became (nan|inf) at step 2.*--learning-rate"):
        train("ft-tiny", learning_rate=1e30, overwrite=True, save_every=0)
    assert before.items() <= contents_of(folder).items()
    [snapshot] = folder.glob(".training/*/*/model.safetensors")
    assert snapshot.parent.name == "checkpoint-1"
    assert all("lora" in n and w.isfinite().all() for n, w in load_file(snapshot).items())


def test_a_base_with_a_nan_gives_no_checkpoint(tiny, cli):
    weights = {n: w.clone() for n, w in load_file(tiny / "model.safetensors").items()}
    weights["model.norm.weight"][0] = torch.nan
    save_file(weights, tiny / "model.safetensors")
    failed = cli(f"train --task custom --model midi-tiny {QUICK_FLAGS}")
    assert failed.code == 3
    assert "loss became nan at step 1" in failed.err
    assert "has not been trained" in cli(RUN, "--model", "midi-tiny").err


@pytest.mark.parametrize(
    ("turns", "message"),
    [
        (None, "no dialogues"),
        ([("assistant", "Hello.")], "one-sided: in none of its 3 dialogues does the user"),
        ([("user", "Hello.")], "one-sided: in none of its 3 dialogues does the agent"),
        ([("user", "Hello."), ("assistant", " ")], "does the agent"),
        ([("user", ""), ("assistant", "")], "data is empty"),
    ],
)
def test_empty_or_one_sided_data_is_refused(tiny, tmp_path, cli, turns, message):
    record = {"messages": [{"role": role, "content": text} for role, text in turns or ()]}
    (tmp_path / "data.jsonl").write_text(f"{json.dumps(record)}\n" * 4 if turns else "")
    refused = cli("train --task custom --data data.jsonl --model midi-tiny")
    assert refused.code == 2
    assert message in refused.err
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.parametrize("flag", ["--fsdp", "--deepspeed"])
def test_a_sharding_configuration_is_never_silently_ignored(tiny, tmp_path, cli, flag):
    (tmp_path / "shard.json").write_text("{}")
    refused = cli(f"train --task custom --model ft-tiny {QUICK_FLAGS} {flag} shard.json")
    assert refused.code == 2
    assert "need a launcher" in refused.err


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_nf4_training_goes_on_learning_after_a_validation(tiny, cli, device):
    checkpoint = train("midi-tiny", quantize="nf4", limit=3, device=device)
    first, second, third = checkpoint.manifest.report["validation"].values()
    assert first > second > third
    as_trained, stored = (
        cli(f"{RUN} --model midi-tiny --device {device} {flags}").json["metrics"]["ppl"]["value"]
        for flags in ("--out nf4", "--quantize none")
    )
    assert as_trained != stored
    assert '"quantize": "nf4"' in (tiny.parent / "nf4/manifest.json").read_text()


@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        ("cpu", "bfloat16"),
        pytest.param("cuda", "bfloat16", marks=pytest.mark.cuda),
        pytest.param("cuda", "float16", marks=pytest.mark.cuda),
    ],
)
def test_half_precision_learns_and_keeps_float32_adapters(tiny, device, dtype):
    options = {"device": device, "dtype": dtype, "gradient_checkpointing": True}
    checkpoint = train("midi-tiny", limit=3, max_steps=8, **options)
    losses = list(checkpoint.manifest.report["validation"].values())
    assert losses[-1] < losses[0]
    assert {weight.dtype for weight in weights_of(checkpoint.path).values()} == {torch.float32}
