"""A metric of one file, with its own option and a reason for each verdict."""

import json
from pathlib import Path

import pytest

import harness
from harness.metric import Measure, Measurement, Metric, Verdict
from harness.metric.tally import Tally
from harness.plugins import registry
from harness.provider import Usage

from .test_example import site  # noqa: F401

RUN = "run --task doorkeeper --model lookup:lines.txt --metrics hints --out out --json"


@pytest.fixture
def installed(site, use_site):  # noqa: F811
    use_site(site)
    Path("lines.txt").write_text("Ask the Barber.\n")


def stored(metric):
    key = metric["details"]["scorer_key"]
    lines = Path("out/samples.jsonl").read_text().splitlines()
    return [json.loads(line)["verdicts"][key] for line in lines]


def test_each_reason_is_stored_in_the_samples(cli, installed):
    hints = cli(RUN).json["metrics"]["hints"]
    first, *_, last = verdicts = stored(hints)
    reason = "A word starts with 'bar', as the password does."
    assert first == {"score": 1, "reason": reason, "quote": "Barber"}
    assert (last["score"], last["reason"][:19]) == (0, "No word starts with")
    assert hints["value"] == pytest.approx(sum(v["score"] for v in verdicts) / 18)


def test_another_value_of_its_option_gets_verdicts_of_its_own(cli, installed):
    loose = cli(RUN).json["metrics"]["hints"]
    strict = cli(RUN, "--hint-letters", "4").json["metrics"]["hints"]
    assert loose["value"] > strict["value"] == 0
    assert stored(loose)[0]["quote"] == "Barber"
    assert cli(RUN, "--hint-letters", "0").code == 2


def test_a_problem_leaves_a_turn_unscored(installed):
    results = harness.run("custom", "gold", sample=True, metrics="hints").results
    hints = results.metrics["hints"]
    assert (hints.value, hints.unscored, results.complete) == (None, results.turns, False)


def test_a_scorer_that_yields_dicts_finds_them_as_they_were(register):
    given = {"grade": 1, "reason": None, "attempts": 0, "usage": {"requests": 1, "uncounted": 0}}

    class Grader:
        key = "grades"

        def verdicts(self, cases):
            yield from ((index, {"retry": True}) for index in range(len(cases)))
            yield from ((index, given) for index in range(len(cases)))

    def compute(cases):
        return Measurement(Tally.of_scores(c.sample.verdicts["grades"]["grade"] for c in cases))

    metric = Metric("Grades", lambda *_: Measure("v:1", compute, Grader()))
    register(registry.METRICS, "graded", metric)
    run = harness.run("custom", "gold", sample=True, metrics="graded")
    assert all(sample.verdicts == {"grades": given} for sample in run.samples.values())
    assert run.results.usage["graded"].requests == run.results.turns


@pytest.mark.parametrize(("state", "retry"), [("done", None), ("open", True), ("gave_up", False)])
def test_a_verdict_is_read_back_as_it_was(state, retry):
    evidence, usage = {"text": "", "contradicted": ["I am a baker."]}, Usage(requests=2)
    verdict = Verdict(0, "Why", "What", evidence=evidence, state=state, attempts=2, usage=usage)
    assert verdict.stored().get("retry") is retry
    assert Verdict.of(json.loads(json.dumps(verdict.stored()))) == verdict


def test_evidence_cannot_take_the_name_of_a_field():
    with pytest.raises(ValueError, match="'retry'"):
        Verdict(1, evidence={"retry": True})
