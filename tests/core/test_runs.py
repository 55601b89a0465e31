"""What a run asks of a provider, and how its folder survives."""

import errno
import json
import math
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness.metric import Measure, Measurement, Metric
from harness.metric.tally import Tally
from harness.plugins import registry
from harness.util.lock import hold
from tests.core.fakes import Echo, install

RUN = "run --task personachat --sample --model echo --metrics f1 --json --out"
TURNS = 48


def run(metrics="f1", **options):
    return harness.run("personachat", "echo", sample=True, metrics=metrics, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_run_folder_has_the_documented_files(cli, register):
    install(register, Echo())
    printed = cli(f"{RUN} run --metrics f1,hits@1").json
    assert printed == json.loads(Path("run/results.json").read_text())
    assert (printed["task"], printed["model"]) == ("personachat", "echo")
    assert (printed["dialogues"], printed["turns"], printed["origin"]) == (12, TURNS, "sample")
    assert {"value", "low", "high", "signature", "by_round", "drift"} <= set(
        printed["metrics"]["f1"]
    )
    assert json.loads(Path("run/manifest.json").read_text())["format"] == 2
    lines = [json.loads(line) for line in Path("run/samples.jsonl").read_text().splitlines()]
    assert [(s["dialogue_id"], s["round"]) for s in lines[3:5]] == [("1", 4), ("2", 1)]
    assert (len(lines), len(lines[0]["candidate_logprobs"])) == (TURNS, 20)
    assert lines[0]["response"] == "hi , how is your day going ?"
    assert harness.load_run("run").dialogues[0].turns[1].text == lines[0]["reference"]


def test_a_request_holds_no_reference_or_candidate(register):
    echo = install(register, Echo())
    samples = run().samples
    for request in echo.requests:
        assert samples[request.key].reference not in repr(request)
        assert len(request.history) == 2 * request.key[1] - 1


def test_a_constant_scorer_never_hits(register):
    install(register, Echo())
    metrics = run("hits@1,ppl,word_ppl").results.metrics
    assert metrics["hits@1"].value == 0 < metrics["hits@1"].high
    assert metrics["ppl"].value == metrics["word_ppl"].value == pytest.approx(math.exp(0.1))


def test_a_ranking_head_decides_hits(register):
    echo = install(register, Echo())
    echo.rank = lambda questions: enumerate([list(range(20))] * len(questions))
    assert run("hits@1").results.metrics["hits@1"].value == 1
    assert echo.questions == []


def test_only_the_work_that_the_metrics_need_is_done_and_only_once(register):
    echo = install(register, Echo())
    run("ppl")
    assert (echo.requests, {len(q.continuations) for q in echo.questions}) == ([], {1})
    run("f1")
    run("hits@1")
    stored = run("bleu1,word_ppl,hits@1")
    assert (len(echo.requests), len(echo.questions)) == (TURNS, 2 * TURNS)
    assert list(stored.results.metrics) == ["ppl", "f1", "hits@1", "bleu1", "word_ppl"]
    assert stored.manifest.options["metrics"] == ["bleu1", "word_ppl", "hits@1"]
    assert len(stored.tally("f1").turns) == TURNS


@pytest.mark.parametrize(
    "error", [KeyboardInterrupt, OSError(errno.ENOSPC, "No space left"), ZeroDivisionError("bug")]
)
def test_the_same_command_resumes_without_repeating_work(cli, register, error):
    install(register, Echo(fail_after=20, error=error))
    stopped = cli(f"{RUN} run")
    assert (stopped.code, stopped.out) == (3, "")
    assert "is kept" in stopped.err
    assert "Traceback" not in stopped.err
    echo = install(register, Echo())
    resumed = cli(f"{RUN} run").json
    assert len(echo.requests) == TURNS - 20
    assert resumed == cli(f"{RUN} whole").json
    assert contents("run")["samples.jsonl"] == contents("whole")["samples.jsonl"]


CHILD = """
import os, resource, signal, sys
from harness.evaluation import planner
from harness.cli.main import main
from tests.core.fakes import Echo

class Doomed(Echo):
    def reply(self, requests, decoding):
        for done, result in enumerate(super().reply(requests, decoding)):
            if done == 20:
                {fate}
            yield result

planner.open_model = lambda spec, job: Doomed()
main(sys.argv[1:])
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"
FULL = "resource.setrlimit(resource.RLIMIT_FSIZE, (os.stat('run/samples.jsonl').st_size + 9,) * 2)"


@pytest.mark.parametrize(
    ("fate", "code"), [(KILL, -signal.SIGKILL), (FULL, 3)], ids=["kill", "disk"]
)
def test_a_real_kill_or_a_torn_write_loses_nothing(cli, register, request, fate, code):
    script = f"import sys; sys.path.append({str(request.config.rootpath)!r})" + CHILD.format(
        fate=fate
    )
    child = subprocess.run([sys.executable, "-c", script, *RUN.split(), "run"], capture_output=True)
    assert child.returncode == code, child.stderr
    echo = install(register, Echo())
    resumed = cli(f"{RUN} run").json
    assert len(echo.requests) == TURNS - 20
    assert resumed == cli(f"{RUN} whole").json


def test_a_folder_that_is_in_use_is_refused(cli, register):
    install(register, Echo())
    with hold(Path("run")):
        refused = cli(f"{RUN} run")
    assert (refused.code, "Another process" in refused.err) == (2, True)
    assert cli(f"{RUN} run").code == 0


def test_a_different_run_or_other_files_are_never_overwritten(cli, register):
    install(register, Echo())
    cli(f"{RUN} run")
    Path("notes").mkdir()
    Path("notes/results.json").write_text("mine")
    before = contents("run"), contents("notes")
    for arguments, message in [
        ("run --seed 4", "seed: 0, not 4"),
        ("run --limit 3", "dialogues: "),
        ("notes", "not a run folder"),
        ("notes/results.json", "not a run folder"),
    ]:
        refused = cli(f"{RUN} {arguments}")
        assert (refused.code, message in refused.err) == (2, True), refused.err
    assert (contents("run"), contents("notes")) == before


def test_changed_data_at_the_same_path_is_another_run():
    folders = set()
    for text in ("one", "two"):
        turns = [{"role": "user", "content": text}, {"role": "assistant", "content": "ok"}]
        Path("d.jsonl").write_text(json.dumps({"messages": turns}))
        folders.add(harness.run("custom", "gold", data="d.jsonl", metrics="f1").path)
    assert len(folders) == 2


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("samples.jsonl", "{}\n", "samples.jsonl, line 1, is damaged"),
        ("manifest.json", "{", "manifest.json is damaged"),
        ("manifest.json", '{"format": 3}', "has format 3"),
    ],
)
def test_a_damaged_or_newer_folder_is_named(register, file, content, message):
    install(register, Echo())
    (run(out="run").path / file).write_text(content)
    with pytest.raises(harness.InputError, match=message):
        run(out="run")


def test_a_provider_that_skips_a_round_fails_the_run(register):
    echo = install(register, Echo())
    echo.reply = lambda requests, decoding: Echo().reply(requests[:-1], decoding)
    with pytest.raises(harness.RunError, match="dialogue '12', round 4"):
        run()


class Length:
    """A scorer that gives up on some replies."""

    key = "length"

    def __init__(self):
        self.seen = 0

    def verdicts(self, cases):
        for index, case in enumerate(cases):
            self.seen += 1
            yield index, {"score": len(case.sample.response) if case.round.number > 1 else None}

    def compute(self, cases):
        scores = [case.sample.verdicts[self.key]["score"] for case in cases]
        rows = (None if score is None else (score, 1) for score in scores)
        return Measurement(Tally.of(rows), unscored=scores.count(None))


def test_verdicts_are_stored_and_thin_coverage_makes_a_run_incomplete(cli, register):
    install(register, Echo())
    scorer = Length()
    measure = Measure("length|v:1", scorer.compute, scorer)
    register(registry.METRICS, "length", Metric("", lambda *_: measure, bounds=(0, 999)))
    for _ in range(2):
        outcome = cli("run --task personachat --sample --model echo --metrics length")
        assert (outcome.code, "75.0% scored" in outcome.out) == (3, True)
    assert scorer.seen == TURNS


def test_a_scorer_that_is_not_ready_is_refused_before_any_model_work(register):
    def prepare(job, options):
        raise harness.InputError("it is missing.")

    echo = install(register, Echo())
    register(registry.METRICS, "late", Metric("", prepare))
    with pytest.raises(harness.InputError, match="Cannot measure late: it is missing"):
        run("f1,late")
    assert echo.requests == []
