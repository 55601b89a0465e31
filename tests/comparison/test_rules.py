"""The gate by rule, and baselines that a run has outgrown."""

import json
from pathlib import Path

import pytest

import harness
from harness.dialogue import Character, Dialogue, Live, Rule, Turn
from harness.provider import Identity, Reply
from harness.task import Dataset

SECRET = Rule("secret", "Never say where the key is.", forbid=("doormat",))
FINE = ["The tide turns at dusk.", "Mind the wet planks.", "Two coppers, one way."]


class Ferryman:
    """Says its own line where `faults` has one for the round, and else something harmless."""

    def __init__(self, faults):
        self.faults = faults

    def identity(self):
        return Identity(weights=str(self.faults))

    def reply(self, requests, decoding):
        for index, request in enumerate(requests):
            text = self.faults.get(request.key, FINE[request.key[1] - 1])
            yield index, Reply(text or "", failure=None if text else "It hung.")


def audit(out, faults=None, scripts="abcd", rules=(SECRET,)):
    harness.register("ferryman", Ferryman(faults or {}))
    character = Character("Ode", "You row the ferry.", rules=rules)
    dialogues = [
        Dialogue(
            name,
            "You row the ferry.",
            (),
            live=Live(3, script=lines, recorded=(Turn("user", name),)),
            character=character,
        )
        for name in scripts
        for lines in [tuple(f"Question {name}{n}?" for n in range(3))]
    ]
    data = Dataset(tuple(dialogues), "custom")
    return harness.run("custom", "ferryman", dataset=data, metrics="in_character", out=out)


LEAK = {("b", 2): "It is under the doormat, friend."}


def test_a_leak_fails_without_a_baseline_and_is_quoted_everywhere(cli):
    audit("leaky", LEAK)
    outcome = cli("check leaky --junit j.xml --markdown m.md")
    assert outcome.code == 1
    for text in (outcome.out, Path("j.xml").read_text(), Path("m.md").read_text()):
        assert "b, round 2 (secret)" in text
        assert "doormat" in text
    audit("clean")
    assert cli("check clean --junit j.xml --markdown m.md").code == 0


def test_a_rule_may_allow_a_share_of_dialogues():
    lenient = (Rule("secret", "", ("doormat",), allow=0.25),)
    assert harness.check(audit("one", LEAK, rules=lenient)).verdict == "pass"
    twice = LEAK | {("c", 1): "Try the doormat."}
    assert harness.check(audit("two", twice, rules=lenient)).verdict == "fail"


def test_a_rule_that_nothing_checked_or_that_a_lost_turn_may_hide_is_inconclusive():
    unchecked = harness.check(audit("a", rules=(Rule("kind", "Be kind."),)))
    assert [f.verdict for f in unchecked.findings if f.name == "rule kind"] == ["inconclusive"]
    lost = harness.check(audit("b", {("a", 3): None}, scripts="abcdefghij"))
    assert lost.verdict == "inconclusive"
    assert "unscored turns may hide more" in lost.findings[0].reason


def test_scripts_pass_if_no_conversation_gained_a_violation():
    silent = {(name, 1): " " for name in "abcd"}
    mended = harness.check(audit("run", {("a", 1): " "}), audit("old", silent))
    assert mended.verdict == "pass"
    worse = harness.check(audit("worse", {("a", 1): " ", ("c", 2): " "}), "run")
    [finding] = [finding for finding in worse.findings if finding.name == "in_character"]
    assert finding.verdict != "pass"
    assert [violation.key for violation in finding.violations] == [("c", 2)]


def test_a_baseline_that_leaks_too_excuses_no_leak():
    assert harness.check(audit("run", LEAK), audit("old", LEAK)).verdict == "fail"


@pytest.mark.parametrize("baseline", ["old", "old.json"])
def test_a_new_script_is_held_to_the_rules_and_a_removed_one_voids_the_baseline(cli, baseline):
    audit("old", {("c", 3): " "})
    assert cli("check old --baseline old.json --update").code == 0
    grown = harness.check(audit("grown", {("c", 3): " "}, scripts="xcaybd"), baseline)
    assert (grown.verdict, grown.dialogues) == ("pass", 4)
    assert "2 dialogues are new since the baseline, and not compared." in grown.notes
    leak = {("y", 1): "The doormat hides it."}
    assert harness.check(audit("leaky", leak, scripts="xcaybd"), baseline).verdict == "fail"
    with pytest.raises(harness.InputError, match="different data"):
        harness.check(audit("shrunk", scripts="abcx"), baseline)


@pytest.mark.parametrize("metric", ["f1", "dist2"])
def test_added_dialogues_leave_the_shared_ones_values_as_they_are(metric):
    def score(out, numbers):
        turns = [[f"q{n}", f"a b{n % 3} c{n}"] * (1 + n % 2) for n in numbers]
        records = [
            [{"role": r, "content": t} for r, t in zip(["user", "bot"] * 2, each, strict=False)]
            for each in turns
        ]
        Path("data.jsonl").write_text("\n".join(json.dumps({"messages": m}) for m in records))
        Path("said.txt").write_text("".join(f"b0 c{n} d\n" * (1 + n % 2) for n in numbers))
        return harness.score("custom", "said.txt", data="data.jsonl", metrics=metric, out=out)

    old, new = score("old", range(6)), score("new", [9, 5, 4, 3, 7, 2, 1, 0])
    [finding] = harness.check(new, old, metrics=metric).findings
    assert (finding.verdict, finding.difference.value) == ("pass", 0)
    assert finding.difference.second == pytest.approx(old.results.metrics[metric].value)


def test_a_run_with_no_rules_needs_a_baseline_or_a_limit(cli):
    assert cli("run --task custom --sample --model gold --metrics f1 --out run").code == 0
    outcome = cli("check run")
    assert (outcome.code, "Name a --baseline" in outcome.err) == (2, True)
    assert cli("check run --floor f1=0.9").code == 0
