"""`--ray-address`, on two nodes with a CPU each. The last test removes one."""

import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import ray
from ray.cluster_utils import Cluster

import harness
from harness.scale import pool
from harness.scale.cluster import confined
from harness.store.writer import RunWriter
from tests.scale import namespace, puppet

namespace.require()

TASK = {"task": "personachat", "sample": True, "metrics": "f1"}


@pytest.fixture(scope="module")
def cluster():
    with confined():
        nodes = Cluster()
        try:
            for _ in range(2):
                nodes.add_node(num_cpus=1, resources={"TPU": 0})
            yield nodes
        finally:
            nodes.shutdown()
    assert namespace.attempts_to_leave() == 0


@pytest.fixture
def run(cluster):
    return lambda model, **more: harness.run(
        model=model, ray_address=cluster.address, **TASK | more
    )


@pytest.fixture
def alone():
    return harness.run(model=puppet.script(), **TASK | {"metrics": "f1,hits@1,ppl", "out": "alone"})


def test_a_run_equals_a_single_processs_and_frees_the_cluster(run, alone, caplog):
    model = puppet.script(warn_at=next(iter(alone.samples)))
    found = run(model, metrics="f1,hits@1,ppl", workers=3)  # one more than there is room for
    assert all(sample.candidate_scores for sample in found.samples.values())
    assert (found.samples, found.results) == (alone.samples, alone.results)
    assert (found.manifest.run, found.manifest.options) == (
        alone.manifest.run,
        alone.manifest.options,
    )
    assert (
        len({(call["key"][0], call["pid"]) for call in puppet.calls()}) == found.results.dialogues
    )
    assert found.manifest.provider["device"] == "a Ray cluster"
    assert {call["threads"] for call in puppet.calls()} == {"1"}
    assert "A string is loose." in caplog.messages
    assert not ray.is_initialized()
    namespace.wait_for(lambda: not any("ray::Replica" in p.name() for p in namespace.others()))


def test_other_weights_are_refused(run):
    with pytest.raises(harness.InputError, match=r"was refused.*weights: wires, not strings"):
        run(puppet.script(weights="wires"), workers=1, out="run")
    assert not Path("run/samples.jsonl").read_text()


def test_an_error_arrives_as_it_was_raised(run, alone):
    with pytest.raises(harness.InputError) as caught:
        run(puppet.script(fail_at=next(iter(alone.samples)), error="plain"), workers=1, out="run")
    assert (type(caught.value), str(caught.value)) == (harness.InputError, "A string broke.")
    assert "_act" in str(caught.value.__cause__)  # the worker's traceback
    assert len(harness.load_run("run").samples) == len(puppet.calls()) > 0


def test_an_error_that_cannot_travel_keeps_its_name_and_message(run, alone):
    with pytest.raises(harness.RunError, match=r"A worker failed: .*Tangle: A string broke"):
        run(puppet.script(fail_at=next(iter(alone.samples)), error="unpicklable"), workers=1)


def test_a_chunk_that_keeps_killing_workers_ends_the_run(run, alone, monkeypatch, capfd):
    monkeypatch.setattr(pool, "ATTEMPTS", 2)
    key = next(iter(alone.samples))
    with pytest.raises(
        harness.RunError, match=f"2 workers were lost on dialogue '{key[0]}'.*crashed"
    ):
        run(puppet.script(die_at=key), workers=1, out="run")
    assert set(alone.samples) - set(harness.load_run("run").samples) == {key}
    assert not capfd.readouterr().out


def test_workers_that_never_get_ready_end_the_run(run, monkeypatch):
    monkeypatch.setattr(pool, "ATTEMPTS", 2)
    with pytest.raises(harness.RunError, match="lost 2 times before it was ready"):
        run(puppet.script(stillborn=True), workers=1)


def test_no_room_ends_the_run_and_the_callers_connection_stays(cluster, run, monkeypatch):
    monkeypatch.setattr(pool, "PLACEMENT_TIMEOUT", 1)
    with ray.init(cluster.address):
        with pytest.raises(harness.RunError, match=r"no room for a worker \(1 GPU\)"):
            run(puppet.script(), device="cuda")
        with pytest.raises(harness.InputError, match="connected to a Ray cluster"):
            harness.run(model=puppet.script(), ray_address="127.0.0.1:1", **TASK)
        assert ray.is_initialized()


def test_a_wrong_address_or_token_is_a_clear_error(cluster, cli):
    command = (
        f"run --task personachat --sample --metrics f1 --model {puppet.script()} --ray-address"
    )
    outcome = cli(command, "127.0.0.1:1")
    assert (outcome.code, "127.0.0.1:1: Connection refused" in outcome.err) == (2, True)
    child = subprocess.run(
        [sys.executable, "-m", "harness", *command.split(), cluster.address],
        env=os.environ | {"RAY_AUTH_TOKEN": "0" * 64},
        capture_output=True,
        text=True,
    )
    assert (child.returncode, "token" in child.stderr, child.stdout) == (2, True, "")


def test_a_removed_node_has_its_chunk_redone_and_nothing_is_recorded_twice(
    cluster, cli, alone, monkeypatch
):
    (node,) = cluster.worker_nodes
    raylet = node.all_processes["raylet"][0].process.pid
    recorded, record = Counter(), RunWriter.record

    def count(writer, sample, **fields):
        recorded[sample.key] += 1
        record(writer, sample, **fields)

    def remove():
        namespace.wait_for(Path("puppet/stalled").exists)
        cluster.remove_node(node, allow_graceful=False)

    monkeypatch.setattr(RunWriter, "record", count)
    command = "run --task personachat --sample --metrics f1 --json --out run --model"
    with ThreadPoolExecutor() as threads:
        removal = threads.submit(remove)
        outcome = cli(command, puppet.script(stall_on=raylet), "--ray-address", cluster.address)
        removal.result()
    assert "Starting workers: 2" in outcome.err
    assert "A worker was lost" in outcome.err
    assert outcome.json["metrics"]["f1"] == json.loads(
        alone.results.metrics["f1"].model_dump_json()
    )
    assert recorded == Counter(list(alone.samples))
    assert raylet in {call["node"] for call in puppet.calls()}
    replies = {key: sample.response for key, sample in harness.load_run("run").samples.items()}
    assert replies == {key: sample.response for key, sample in alone.samples.items()}
