"""`--workers` on a cluster that the run starts."""

import ipaddress
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import harness
from harness.models.names import open_model, resolve
from harness.options import RunOptions
from harness.plugins import registry
from harness.provider import Decoding, Job, LikelihoodRequest
from harness.scale.replicas import Replicas
from tests.scale import namespace, puppet

namespace.require()


@pytest.fixture(autouse=True)
def nothing_gets_out_or_stays_behind():
    yield
    namespace.wait_for(lambda: not namespace.others(), 20)
    assert namespace.attempts_to_leave() == 0


def replicate(model, **keywords):
    options, task = RunOptions(sample=True, **keywords), registry.TASKS.get("personachat")
    job, spec = Job("personachat", task, task.load(options), options), resolve(str(model), options)
    local = open_model(spec, job)
    return job.dataset.rounds, local, Replicas(local, spec, job, options)


def test_values_equal_a_single_processs(tiny_model, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    before = signal.getsignal(signal.SIGTERM), {k: v for k, v in os.environ.items() if "RAY" in k}
    rounds, local, replicas = replicate(tiny_model, workers=2, device="cpu", limit=4)
    requests = [round_.request() for round_ in rounds]
    questions = [LikelihoodRequest(round_.request(), round_.candidates) for round_ in rounds]
    greedy, sampled = Decoding(max_new_tokens=6), Decoding(max_new_tokens=6, temperature=1, seed=5)
    with replicas:
        replies = [sorted(replicas.reply(requests, decoding)) for decoding in (greedy, sampled)]
        weighed = sorted(replicas.likelihoods(questions, greedy))
        from ray._private.authentication.authentication_utils import is_token_auth_enabled

        assert is_token_auth_enabled()
    assert "engine" not in vars(local)  # the driver loads no weights
    assert before[0] == signal.getsignal(signal.SIGTERM)
    assert before[1] == {k: v for k, v in os.environ.items() if "RAY" in k}

    assert replies == [sorted(local.reply(requests, decoding)) for decoding in (greedy, sampled)]
    assert replies[0] != replies[1]
    alone = sorted(local.likelihoods(questions, greedy))
    for (index, found), (place, expected) in zip(weighed, alone, strict=True):
        assert (index, found.tokens) == (place, expected.tokens)
        assert found.logprobs == pytest.approx(expected.logprobs, abs=1e-3)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_a_stopped_driver_leaves_nothing_behind_and_its_run_resumes(stop):
    model = puppet.script(stall_on="any")
    command = f"-m harness run --task personachat --sample --metrics f1 --model {model}"
    with subprocess.Popen(
        [sys.executable, *command.split(), "--workers", "2", "--device", "cpu"],
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # CI may ignore it
        env=os.environ | {"HOME": str(Path.cwd())},
    ) as driver:
        try:
            namespace.wait_for(lambda: any(p.stat().st_size for p in Path().rglob("samples.jsonl")))
            namespace.wait_for(Path("puppet/stalled").exists)
            sockets = psutil.net_connections()
            commands = " ".join(word for p in namespace.others() for word in p.cmdline())
        finally:
            (os.killpg if stop == signal.SIGINT else os.kill)(
                driver.pid, stop
            )  # as a terminal does
        said = driver.communicate(timeout=60)[1]
    assert sum(s.status == psutil.CONN_LISTEN for s in sockets) >= 4
    for address in (ipaddress.ip_address(s.laddr.ip) for s in sockets):
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback
    assert "raylet" in commands
    assert "dashboard.py" not in commands
    assert not Path(".ray").exists()  # the token is in no file
    if stop == signal.SIGINT:
        assert (driver.returncode, "Interrupted" in said, "Traceback" in said) == (3, True, False)

    (folder,) = Path("runs/personachat").iterdir()
    resumed = harness.run("personachat", model, sample=True, metrics="f1")
    alone = harness.run("personachat", model, sample=True, metrics="f1", out="alone")
    assert (resumed.path, resumed.samples) == (folder, alone.samples)


def test_each_worker_is_given_one_of_the_gpus_that_torch_reports(cli, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    command = f"run --task personachat --sample --metrics f1 --model {puppet.script()} --workers"
    refused = cli(command, 3)
    assert (refused.code, "this machine has 2" in refused.err) == (2, True)
    outcome = cli(command, 2)
    assert (outcome.code, "2, with 1 GPU each" in outcome.err) == (0, True)
    given = {call["pid"]: call["gpus"] for call in puppet.calls()}
    assert sorted(given.values()) in (["3", "5"], ["3"], ["5"])  # one may have done it all


@pytest.mark.cuda
def test_a_replica_gets_a_gpu(tiny_model):
    import torch

    from harness.scale import cluster

    rounds, local, replicas = replicate(tiny_model, workers=1, dtype="float32", limit=2)
    questions = [LikelihoodRequest(round_.request(), round_.candidates) for round_ in rounds]

    def whereabouts(replica):
        return replica.provider.engine.model.device.type, torch.cuda.device_count()

    with cluster.start(2, torch.cuda.device_count()), replicas:
        import ray

        found = dict(replicas.likelihoods(questions, Decoding()))
        (actor,) = replicas._pool.actors
        assert ray.get(actor.handle.__ray_call__.remote(whereabouts)) == ("cuda", 1)
    for index, expected in local.likelihoods(questions, Decoding()):
        assert found[index].logprobs == pytest.approx(expected.logprobs, abs=1e-3)
