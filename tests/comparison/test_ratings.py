"""Verdicts on rated runs: fatal turns, unscored turns, parts, clusters and changing judges."""

from pathlib import Path

import numpy as np
import pytest

import harness
from harness.comparison.scope import Scoring
from harness.comparison.series import Quantity, Series, pair
from harness.comparison.unscored import all_at_worst
from tests.comparison.runs import noisy, rated, score, write_data
from tests.openai_server import Server, completion

pytestmark = pytest.mark.usefixtures("rating")


def good(dialogues=60, rounds=40, seed=0):
    return np.random.default_rng(seed).integers(9, 11, (dialogues, rounds)).astype(float)


def changed(ratings, where, value):
    ratings = ratings.copy()
    ratings[where] = value
    return ratings


@pytest.fixture(params=["folder", "file"])
def check(request, cli):
    """Checks the first run against the second, or against its baseline file."""

    def findings(run, baseline, **keywords):
        if request.param == "file":
            assert cli(f"check {baseline} --baseline {baseline}.json --update").code == 0
            baseline = f"{baseline}.json"
        return {f.name: f for f in harness.check(run, baseline, **keywords).findings}

    return findings


def verdicts(findings):
    return {name: finding.verdict for name, finding in findings.items()}


def test_a_rare_fatal_turn_fails_and_its_repair_passes(check):
    rated("sound", good(), "rating,dist1")
    rated("leaky", changed(good(), np.s_[:14, 30], 1), "rating,dist1")
    found = check("leaky", "sound")
    assert verdicts(found) == {"rating": "pass", "rating.broken": "fail"}
    assert found["rating.broken"].difference.value == pytest.approx(14 / 60)
    for options in ({"metrics": "rating"}, {"tolerance": 0.5}):
        assert check("leaky", "sound", **options)["rating.broken"].verdict == "fail"
    assert set(verdicts(check("sound", "leaky")).values()) == {"pass"}
    assert harness.compare("sound", "leaky").metrics["rating.broken"].p < 0.001


def test_mending_a_single_dialogue_passes_and_breaking_one_does_not(check):
    rated("sound", good(12, 4)), rated("leaky", changed(good(12, 4), np.s_[5, 2], 3))
    assert set(verdicts(check("sound", "leaky")).values()) == {"pass"}
    assert check("leaky", "sound")["rating.broken"].verdict == "inconclusive"


def test_parts_are_compared_gated_and_limited(cli, check):
    rated("base", good(30, 4)), rated("run", good(30, 4) + np.array([-1, -1, 0, 0]))
    assert verdicts(check("run", "base", metrics="rating.late")) == {"rating.late": "pass"}
    [typo] = check("base", "base", metrics="rating.early").values()
    assert (typo.verdict, "its parts are: late, broken" in typo.reason) == ("inconclusive", True)
    assert harness.compare("base", "run", metrics="rating.late").metrics["rating.late"].value == 0
    assert cli("compare base run --by rating.broken").code == 0
    rated("leaky", changed(good(30, 4), np.s_[:3, 0], 2))
    Path("harness.toml").write_text("[check.ceiling]\nrating.broken = 0.05")
    assert check("leaky", "leaky")["rating.broken ceiling"].reason.startswith("10.00 breaks")


def test_a_bot_that_is_filtered_on_its_worst_turns_gains_nothing():
    ratings = changed(good(60, 10), np.s_[:27, 4], 1)
    runs = rated("open", ratings), rated("filtered", changed(ratings, ratings == 1, np.nan))
    for found in harness.compare(*runs).metrics.values():
        assert (found.value, found.p) == (0, 1)
        assert {point.value for point in found.by_round} == {0}
    drift = Quantity.named("rating_drift")
    assert pair(drift, *(Series.of(run, drift, run.layout) for run in runs)).value == 0


def test_refusing_the_bad_replies_does_not_turn_a_fail_into_a_pass(check):
    rated("base", good(50, 10))
    rated("bad", changed(good(50, 10), np.s_[:24, 7], 1))
    rated("refused", changed(good(50, 10), np.s_[:24, 7], np.nan))
    assert set(verdicts(check("bad", "base")).values()) == {"fail"}
    for finding in check("refused", "base").values():
        assert finding.verdict == "inconclusive"
        assert "24 more turns unscored" in finding.reason
        assert "--out refused" in finding.reason


def test_unscored_turns_that_cannot_matter_or_are_no_excess_pass(check):
    rated("base", changed(good(), np.s_[:3, 5], np.nan))
    rated("elsewhere", changed(good(), np.s_[3:6, 9], np.nan))
    rated("one_more", changed(good(), np.s_[:4, 5], np.nan))
    assert set(verdicts(check("elsewhere", "base")).values()) == {"pass"}
    assert any("3 unscored turns" in note for note in harness.check("elsewhere", "base").notes)
    assert verdicts(check("one_more", "base")) == {
        "rating": "pass",
        "rating.broken": "inconclusive",
    }
    assert (
        check("one_more", "base", tolerance="rating.broken=0.1")["rating.broken"].verdict == "pass"
    )


def test_a_floor_is_not_kept_by_leaving_turns_unscored():
    rated("run", changed(np.full((50, 10), 9.0), np.s_[:20, 0], np.nan))
    for floor, verdict in {8.6: "pass", 8.9: "inconclusive", 9.1: "fail"}.items():
        assert harness.check("run", "run", floor={"rating": floor}).verdict == verdict


@pytest.mark.parametrize("name", ["f1", "word_f1", "sacrebleu", "dist1"])
def test_the_worst_turn_of_a_corpus_metric_earns_nothing(name):
    run, quantity = score("run", np.full((5, 4), 10), metrics=name), Quantity.named(name)
    whole = Series.of(run, quantity, run.layout)
    lost = np.arange(20) % 4 == 1
    filled = all_at_worst(quantity, Series(whole.tally.select(~lost), run.layout, ~lost, lost), 5)
    share = quantity.value(filled.by_cluster(quantity)) / run.results.metrics[name].value
    assert share == pytest.approx(0.75) or (name == "sacrebleu" and 0.5 < share < 0.75)


@pytest.mark.parametrize("label", ["topics", "groups"])
def test_copies_and_groups_add_no_certainty(check, label):
    first, second = good(3, 4), good(3, 4, seed=1) - 0.2
    rated("a", first), rated("b", second)
    for name, ratings in {"many_a": first, "many_b": second}.items():
        rated(name, np.tile(ratings, (100, 1)), **{label: ["x", "y", "z"] * 100})
    expected = harness.compare("a", "b").metrics["rating"]
    many = harness.compare("many_a", "many_b")
    for found in (many.metrics["rating"], check("many_b", "many_a")["rating"].difference):
        assert (found.dialogues, found.p) == (3, pytest.approx(expected.p))
    assert many.metrics["rating"].drift.p == pytest.approx(expected.drift.p)
    assert any("count as 3" in note for note in many.notes)


def test_few_characters_are_pointed_out(cli):
    score("a", noisy(0))
    for command in ("compare a a", "check a --baseline a"):
        assert "for this character only" in cli(command).out


def test_long_flat_dialogues_do_not_hide_the_drift_of_short_ones(check):
    rated("base", [[10] * 4] * 300 + [[10] * 80] * 15)
    rated("run", [[10, 8, 6, 4]] * 300 + [[10] * 80] * 15)
    [finding] = check("run", "base", metrics="rating_drift").values()
    assert (finding.verdict, finding.difference.value) == ("fail", pytest.approx(-1))


def test_the_advice_on_unanswered_turns_works(cli, monkeypatch):
    def answer(call):
        return completion(call.text.rpartition("question")[2] + " said0x0x0 said7x2x0")

    def filtered(call):
        refused = completion(None, finish="content_filter")
        return refused if call.text.rpartition("question ")[2].startswith("7 2") else answer(call)

    run = f"run --task custom --data {write_data()} --model openai:bot"
    check = "check run --baseline base --tolerance 0"
    with Server(answer) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        cli(f"{run} --metrics f1,bleu1 --out base")
        server.answer = filtered
        cli(f"{run} --metrics f1,bleu1 --out run")
        server.answer = answer
        for name in ("f1", "bleu1"):
            outcome = cli(check)
            assert (outcome.code, f"with --metrics {name} --out run" in outcome.out) == (3, True)
            assert cli(f"{run} --metrics {name} --out run").code == 0
    assert cli(check).code == 0


def test_judges_with_different_names_are_compared_only_on_request(cli, monkeypatch):
    with Server() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        data = write_data(dialogues=3)
        for folder, judge, served in (("a", "x", "x-may"), ("b", "x", "x-june"), ("c", "y", "y")):
            server.answer = lambda call, served=served: completion("8", model=served)
            score(folder, noisy(0, 3), data=data, judge=f"openai:{judge}")
    cli("check a --baseline a.json --update")
    for command in ("compare a {}", "check {} --baseline a", "check {} --baseline a.json"):
        assert "x-may and then x-june" in cli(command.format("b")).err
        for run in "bc":
            refused = cli(command.format(run), "--vary", "instructions")
            assert (refused.code, "--vary judge" in refused.err) == (2, True)
            allowed = cli(command.format(run), "--vary", "instructions,judge")
            assert (allowed.code, "The judges vary" in allowed.out) == (0, True)
            assert cli(command.format(run), "--metrics", "f1").code == 0
    assert cli("compare a b --vary rubric").code == 2


def test_only_the_judges_own_fields_may_vary_wherever_they_stand():
    def variant(signature):
        return Scoring(signature, []).variant

    usual = variant("judge|model:x|setup:1|read:text|rubric:a|history:4")
    assert usual == variant("judge|rubric:a|history:4|read:structured|model:y|setup:2")
    assert usual != variant("judge|history:8|model:x|setup:1|read:text|rubric:a")
    assert variant("nli|model:x|v:1") != variant("nli|model:y|v:1")
