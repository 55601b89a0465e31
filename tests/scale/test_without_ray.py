"""What is decided before Ray starts, or without it."""

import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness.options import ScaleOptions
from harness.provider import Identity
from harness.scale import replicas
from harness.scale.partition import LARGEST, cut, place_workers
from tests.core.fakes import Echo, install

RUN = "run --task topdial --sample --metrics f1 --model"


@pytest.fixture(autouse=True)
def never_starts(monkeypatch):
    monkeypatch.setattr(replicas, "find_spec", lambda name: True)
    monkeypatch.setitem(sys.modules, "harness.scale.pool", None)


@pytest.mark.parametrize(("dialogues", "workers"), [(1, 4), (5, 2), (12, 2), (100, 8), (5000, 2)])
def test_chunks_hold_every_item_once_and_whole_dialogues(dialogues, workers):
    ids = [str(n) for round_ in range(3) for n in range(dialogues) if n % 3 >= round_]
    chunks = [chunk.left for chunk in cut(ids, workers)]
    assert sorted(item for chunk in chunks for item in chunk.items()) == list(enumerate(ids))
    sizes = [len(set(chunk.values())) for chunk in chunks]
    assert sum(sizes) == dialogues
    assert sizes == sorted(sizes, reverse=True)
    assert sizes[0] <= LARGEST
    assert len(chunks) >= min(workers, dialogues)


@pytest.mark.parametrize(
    ("nodes", "workers", "on_gpus", "placement"),
    [
        ([{"CPU": 16}], 3, False, (3, 5, 0)),
        ([{"CPU": 6}, {"CPU": 6}], 3, False, (3, 3, 0)),
        ([{}, {"CPU": 8}, {"CPU": 8}], None, False, (2, 8, 0)),
        ([{"CPU": 2}], 4, False, (4, 1, 0)),
        ([{}], None, False, (1, 1, 0)),
        ([{"CPU": 8, "GPU": 4}, {"CPU": 8, "GPU": 2}, {"CPU": 8}], None, True, (6, 1, 1)),
        ([{"CPU": 8, "GPU": 4}], 2, True, (2, 1, 1)),
    ],
)
def test_seats(nodes, workers, on_gpus, placement):
    assert place_workers(nodes, workers, on_gpus) == placement


def test_ray_is_not_imported_for_one_worker_a_dry_run_or_a_finished_run():
    pytest.importorskip("ray")
    program = (
        "import sys, harness\n"
        "given = dict(task='topdial', model='gold', sample=True, metrics='f1')\n"
        "harness.dry_run(**given, workers=2)\n"
        "paths = {harness.run(**given, workers=n).path for n in (None, 1, 2)}\n"
        "print(len(paths), 'ray' in sys.modules)"
    )
    blocked = f"import sys; sys.modules['harness.scale.pool'] = None\n{program}"
    assert subprocess.check_output([sys.executable, "-c", blocked], text=True) == "1 False\n"


def test_without_ray_the_install_line_is_printed(cli, monkeypatch):
    monkeypatch.setattr(replicas, "find_spec", lambda name: None)
    outcome = cli(f"{RUN} gold --workers 2")
    assert (outcome.code, "pip install 'dialogue-harness[ray]'" in outcome.err) == (2, True)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"{RUN} gold --workers 0", "workers"),
        (f"{RUN} gold --workers 2 --device cuda:1", "CUDA_VISIBLE_DEVICES"),
        (f"{RUN} openai:bot --workers 2", "--concurrency"),
        (f"{RUN} gold --ray-address ray://127.0.0.1:10001", "on a node of the cluster"),
        ("simulate --task topdial --sample --model gold --user gold --workers 2", "No such option"),
        ("score --task topdial --sample --predictions none --workers 2", "No such option"),
    ],
)
def test_refusals(cli, monkeypatch, command, words):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1")
    outcome = cli(command)
    assert (outcome.code, words in outcome.err) == (2, True), outcome.err
    assert not Path("runs").exists()


def test_addresses():
    for address in ("auto", "head-1.example:6379", "127.0.0.1:6379", "[::1]:6379"):
        assert ScaleOptions.parse({"ray_address": address}).scales_out
    for address in ("", "local", "head", "head:0", "head:70000", "a..b:1", "http://head:8265"):
        with pytest.raises(harness.InputError, match="HOST:PORT"):
            ScaleOptions.parse({"ray_address": address})


def test_a_model_without_a_hash_is_refused(register):
    install(register, Echo()).identity = lambda: Identity(weights=None)
    with pytest.raises(harness.InputError, match="no hash of its weights"):
        harness.run("topdial", "echo", sample=True, metrics="f1", workers=2)
