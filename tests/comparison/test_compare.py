from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import harness
from tests.comparison.runs import DAMAGE, Scripted, edit, noisy, replies, score, write_data


def test_values_interval_and_p_by_metric_and_round(cli):
    first, second = noisy(0), noisy(1, mean=4)
    score("a", first), score("b", second)
    found = cli("compare a b --json").json["metrics"]["f1"]
    expected = stats.ttest_rel(second.mean(axis=1) / 10, first.mean(axis=1) / 10)
    assert (found["first"], found["second"]) == pytest.approx(
        (first.mean() / 10, second.mean() / 10)
    )
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected.confidence_interval()))
    assert found["p"] == pytest.approx(expected.pvalue)
    by_round = stats.ttest_rel(second, first).pvalue.tolist()
    assert [point["p"] for point in found["by_round"]] == pytest.approx(by_round)
    slopes = [np.polyfit(range(4), kept.T / 10, 1)[0] for kept in (second, first)]
    assert found["drift"]["p"] == pytest.approx(stats.ttest_rel(*slopes).pvalue)
    assert f"{100 * found['value']:+.2f}" in cli("compare a b").out


def test_the_turns_that_changed_most(cli):
    first = np.full((30, 4), 5)
    second = first.copy()
    second[7, 2], second[3, 0] = 0, 7
    score("a", first), score("b", second, texts={30: "\x1b[2J[bold]gone[/bold]"})
    changed = harness.compare("a", "b").changed
    assert [(t.dialogue_id, t.round, t.values) for t in changed] == [
        ("d7", 3, (0.5, 0.0)),
        ("d3", 1, (0.5, 0.7)),
    ]
    assert (changed[0].user, changed[0].responses[0]) == ("question 7 2", replies(first)[30])
    out = cli("compare a b").out
    assert "[bold]gone[/bold]" in out
    assert "\x1b" not in out


def test_a_limit_is_compared_on_what_is_shared_even_for_dist(cli):
    first, second = noisy(0), noisy(1)
    options = {"data": write_data(), "metrics": "f1,dist2"}
    score("whole", first, **options), score("cut", first[:8], limit=8, **options)
    score("b", second[:8], limit=8, **options)
    found = cli("compare whole b --json").json
    assert found["metrics"] == cli("compare cut b --json").json["metrics"]
    assert "compared on the 8 that they share" in cli("compare b whole").out


def test_dist_is_jackknifed_as_a_set_and_not_as_a_sum():
    runs = [score(name, noisy(i, 6), metrics="dist1") for i, name in enumerate("ab")]

    def without(run, dialogue):
        texts = [s.response for s in run.samples.values() if s.dialogue_id != f"d{dialogue}"]
        words = " ".join(texts).split()
        return len(set(words)) / len(words)

    gaps = np.array([without(runs[1], d) - without(runs[0], d) for d in range(6)])
    assert harness.compare(*runs).metrics["dist1"].error == pytest.approx(np.sqrt(5 * gaps.var()))


@pytest.mark.parametrize("command", ["compare a b", "check b --baseline a"])
class TestRefusals:
    def test_other_dialogues(self, cli, command):
        score("a", noisy(0)), score("b", noisy(0), data=write_data(start=1))
        outcome = cli(command, "--vary", "instructions")
        assert outcome.code == 2
        assert "different data: 30 of 30 dialogues differ" in outcome.err

    def test_dialogues_deleted_from_the_file(self, cli, command):
        score("a", noisy(0)), score("b", noisy(0)[:20])
        outcome = cli(command)
        assert outcome.code == 2
        assert "one set has 30 dialogues and the other 20" in outcome.err

    def test_other_instructions_unless_they_may_vary(self, cli, command):
        score("a", noisy(0))
        Path("prompt.jinja").write_text("{{ instruction }} Be brief.")
        score("b", noisy(0), instructions="prompt.jinja")
        refused, allowed = cli(command), cli(command, "--vary", "instructions")
        assert (refused.code, allowed.code) == (2, 0)
        assert "--vary instructions" in refused.err
        assert "The instructions vary" in allowed.out

    def test_another_signature(self, cli, command):
        score("a", noisy(0)), score("b", noisy(0))
        edit("b/results.json", lambda found: found["metrics"]["f1"].update(signature="f1|v:2"))
        outcome = cli(command)
        assert outcome.code == 2
        assert "signatures for f1" in outcome.err
        assert "f1|v:2" in outcome.err

    @pytest.mark.parametrize("damage", DAMAGE)
    def test_a_damaged_folder(self, cli, command, damage):
        score("a", noisy(0))
        DAMAGE[damage](score("b", noisy(0)).path)
        outcome = cli(command)
        assert outcome.code == 2
        assert outcome.err.startswith("Error: b")


def test_perplexity_changes_by_a_share_and_only_over_equal_tokens(cli, register):
    loss = np.random.default_rng(0).uniform(2, 4, 30)
    Scripted(noisy(0), loss).run(register, "a")
    Scripted(noisy(0), loss + np.log(1.1)).run(register, "b")
    Scripted(noisy(0), loss, tokens=15).run(register, "c")
    found = harness.compare("a", "b").metrics["ppl"]
    assert (found.relative, found.value) == (True, pytest.approx(0.1))
    assert "+10.0%" in cli("compare a b").out
    other = harness.compare("a", "c")
    assert list(other.metrics) == ["f1", "word_ppl"]
    assert "different tokens" in other.notes[0]
    assert cli("check c --baseline a").code == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--metrics f2", "Unknown metric"),
        ("--metrics judge", "did not measure judge"),
        ("--by bleu1", "--by must be one of the compared metrics: f1"),
    ],
)
def test_bad_options(cli, arguments, message):
    score("a", noisy(0))
    outcome = cli(f"compare a a {arguments}")
    assert (outcome.code, message in outcome.err) == (2, True)
