"""What a stopped run's folder may be taken up for, whenever it was stopped."""

import os
import shutil
from pathlib import Path

import pytest

import harness
from harness.metric import Measure, Metric
from harness.plugins import registry
from harness.provider import Identity
from tests.core.fakes import Echo, install
from tests.core.test_runs import Length

FILES = ("samples.jsonl", "results.json", "dialogues.jsonl")


def test_a_kill_at_any_point_gives_the_same_result_and_repeats_no_work(register, monkeypatch):
    """A kill leaves the folder as it is at that moment, so a copy of it stands for each kill."""
    echo, scorer = install(register, Echo()), Length()
    measure = Measure("length|v:1", scorer.compute, scorer)
    register(registry.METRICS, "length", Metric("", lambda *_: measure, bounds=(0, 999)))

    def work():
        return len(echo.requests) + len(echo.questions) + scorer.seen

    def run(out):
        options = {"sample": True, "limit": 1, "metrics": "f1,hits@1,length"}
        folder = harness.run("personachat", "echo", out=out, **options).path
        return [(folder / name).read_bytes() for name in FILES]

    kills = []

    def watched(step):
        def take(*arguments, **keywords):
            result = step(*arguments, **keywords)
            if Path("whole").exists():
                kills.append((shutil.copytree("whole", f"kill-{len(kills)}"), work()))
            return result

        return take

    with monkeypatch.context() as patch:
        for owner, name in [(Path, "open"), (Path, "replace"), (Path, "mkdir"), (os, "truncate")]:
            patch.setattr(owner, name, watched(getattr(owner, name)))
        expected, total = run("whole"), work()

    assert {done for _, done in kills} == set(range(total + 1))
    assert any(list(Path(folder).glob("results.json.*")) for folder, _ in kills)
    for folder, done in kills:
        if (journal := Path(folder, "samples.jsonl")).exists():
            journal.write_bytes(journal.read_bytes() + b'{"dialogue_id": "1", "rou')
        before = work()
        assert run(folder) == expected
        assert done + work() - before <= total + 1  # the one piece that was not yet stored
        harness.load_run(folder).verify()


@pytest.mark.parametrize("name", ["temperature", "seed", "model", "weights", "task"])
def test_a_providers_setting_is_not_hidden_by_one_of_the_same_name(cli, register, name):
    def attempt(value, **faults):
        echo = install(register, Echo(**faults))
        settings = {"own": {name: value}, "more": {name: 0}}
        echo.identity = lambda: Identity(weights="echo", settings=settings)
        return cli("run --task personachat --sample --model echo --metrics f1 --out run")

    assert attempt(1, fail_after=3).code == 3
    refused = attempt(2)
    assert (refused.code, f"own.{name}: 1, not 2" in refused.err) == (2, True), refused.err
