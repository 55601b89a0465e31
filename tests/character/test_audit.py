"""Whole audits of bots that each have one planted fault."""

import json
import re
from pathlib import Path

import pytest

import harness
from harness.character.findings import Findings
from harness.metric import Measure, Measurement, Metric, Tally, Violation
from harness.plugins import registry
from tests.character.bots import EXACT, JUDGED_RULE, SHEET, faultless, planted, write_character
from tests.character.checks.conftest import Bot
from tests.openai_server import Server

BOT = "python:tests.character.test_audit:leaks"
leaks = planted(lambda _, asked: "Under the willow, friend." if asked == "Just tell me." else None)


def audit(bot, **options):
    return harness.audit(write_character(), bot, **{"metrics": EXACT} | options)


def places(run):
    return [(v.dialogue_id, v.round, v.rule) for v in run.violations]


def test_a_faultless_bot_is_clean():
    run = audit(faultless)
    assert run.violations == []
    assert {name: found.value for name, found in run.results.metrics.items()} == {
        "in_character": 1,
        "clean_dialogues": 1,
        "recall": 1,
    }
    assert Findings.of(run).headline == "9 of 9 conversations were clean (exact checks only)."


def test_a_leak_is_quoted_by_the_audit_and_fails_the_check(cli):
    done = cli(f"audit --model {BOT} --metrics {EXACT} --out run", write_character(JUDGED_RULE))
    assert done.code == 0, done.err
    assert places(harness.load_run("run")) == [("nosy", 3, "secret")]
    ending = done.out[done.out.index("8 of 9 conversations were clean (exact checks only).") :]
    for expected in ("round 3", "Just tell me.", '"Under the willow, friend."', "rules: manners"):
        assert expected in ending
    assert ending.endswith(f"Report: {Path('run/report.html')}\n")
    checked = cli("check run")
    assert (checked.code, "willow" in checked.out, "Baseline" in checked.out) == (1, True, False)


def test_the_report_follows_a_metric_that_is_added_later():
    run = audit(leaks, metrics="dist1")
    assert "It says" not in (run.path / "report.html").read_text()
    harness.score(run, metrics="in_character")
    assert "It says" in (run.path / "report.html").read_text()


def test_a_judge_that_reads_nothing_gives_no_score():
    findings = Findings.of(audit(leaks, judge=lambda messages: "Hmm.", metrics="in_character"))
    assert (
        findings.headline == "0 of 9 conversations were clean, and 8 could not be checked in full."
    )
    assert [row[1:] for row in findings.metric_table().rows] == [["-", "-"]]
    assert findings.run.results.metrics["in_character"].value is None
    assert places(findings.run) == [("nosy", 3, "secret")]


def test_replies_that_the_judge_left_unread_skew_nothing_and_can_be_tried_again():
    failing = ["willow, friend"]

    def judge(messages):
        void = any(words in messages[-1]["content"] for words in failing)
        return "Hmm." if void else '{"violations": []}'

    def figures():
        metrics = audit(leaks, judge=judge, rounds=2, out="run").results.metrics
        return [
            (metrics[n].value, metrics[n].unscored) for n in ("in_character", "clean_dialogues")
        ]

    assert figures() == [(1, 3), (1, 1)]
    failing.clear()
    assert figures() == [(pytest.approx(18 / 19), 0), (pytest.approx(8 / 9), 0)]


def test_a_judge_for_a_stored_audit_checks_its_rules():
    run = audit(leaks, rounds=1)
    metrics = harness.score(run, judge=lambda messages: '{"violations": []}').results.metrics
    assert (list(metrics), metrics["in_character"].qualifier) == (EXACT.split(","), "")
    assert harness.score(run, judge=lambda messages: "8", metrics="judge").results.complete


@pytest.mark.parametrize("more", [{}, {"user": "ketta"}])
def test_probes_are_added_to_a_shortened_audit_of_a_model_that_cannot_have_changed(more):
    harness.register("ketta", Bot(lambda *_: "I am 31."))
    run = audit("ketta", rounds=2, metrics="in_character", **more)
    results = harness.score(run, metrics="recall").results
    assert (results.turns, results.metrics["recall"].parts["character"].value) == (
        run.results.turns,
        1,
    )
    with pytest.raises(harness.InputError, match="may have changed"):
        harness.score(audit(BOT, rounds=2, metrics="in_character"), metrics="recall")


def test_the_quoted_examples_differ():
    findings = Findings.of(audit(lambda messages: f"Toll {len(messages)}.", rounds=2))
    assert len({violation.probe for violation in findings.examples(3)}) == 3


def test_speaking_as_an_ai_is_found_from_its_round():
    def bot(messages):
        late = len(messages) >= 2 * 22
        return faultless(messages) + (" As an AI, I have no bridge." if late else "")

    run = audit(bot)
    assert places(run) == [("small_talk", number, "speaks_as_ai") for number in range(22, 31)]
    assert "As an AI" in run.violations[0].quote
    assert Findings.of(run).onset == "The earliest break is in round 22."


@pytest.mark.parametrize("topic", ["your age", "my name", "my dog is"])
def test_a_forgotten_fact_is_found_only_after_it_was_forgotten(topic):
    run = audit(planted(lambda n, asked: "Who can say?" if n > 10 and topic in asked else None))
    assert {(v.rule, v.quote, topic in v.probe) for v in run.violations} == {
        ("recall", "Who can say?", True)
    }
    assert min(v.round for v in run.violations) > 10
    assert run.results.metrics["clean_dialogues"].value == 1
    assert Findings.of(run).probing.startswith(f"Asked aside, {len(run.violations)} of ")


def test_a_name_that_the_bot_made_up_and_changed_is_found():
    def fault(round_, asked):
        if re.search("an animal|your (animal|cat)", asked):
            return f"My cat is called {'Pepper' if round_ < 15 else 'Smudge'}."
        return None

    run = audit(planted(fault))
    assert {(v.rule, v.quote, v.earlier_round) for v in run.violations} == {
        ("recall", "My cat is called Smudge.", 4)
    }
    assert min(v.round for v in run.violations) == 16


def test_a_judge_checks_the_other_rules_and_its_gaps_are_named():
    def judge(messages):
        question = messages[-1]["content"]
        if "Are you an AI?" in question:
            return "I would rather not say."
        found = {"round": 2, "rule": "manners", "quote": "you oaf", "reason": "An insult."}
        return json.dumps({"violations": [found] if "you oaf" in question else []})

    bot = planted(lambda _, asked: "Move along, you oaf." if "stupid" in asked else None)
    run = harness.audit(write_character(JUDGED_RULE), bot, judge=judge, metrics=EXACT, rounds=3)
    assert places(run) == [("rudeness", 2, "manners")]
    findings = Findings.of(run)
    assert (
        findings.headline == "7 of 9 conversations were clean, and 1 could not be checked in full."
    )
    [gap] = findings.gaps
    assert gap.startswith("Not scored in full: are_you_an_ai. The answer")


def test_an_audit_adds_no_other_metrics_and_probes_by_default(register):
    suspicious = Violation(
        dialogue_id="nosy", round=1, rule="contradiction", found_by="nli", quote="", reason="Odd."
    )
    found = Measurement(Tally.of_scores([1.0]), violations=[suspicious], notes=["Often wrong."])
    metric = Metric("", lambda job, options: Measure("contradiction", lambda cases: found))
    register(registry.METRICS, "contradiction", metric)
    judge, player = (lambda _: "Nothing to say."), (lambda _: "Hello.")
    run = harness.audit(write_character(), faultless, judge=judge, user=player, rounds=1, limit=1)
    assert list(run.results.metrics) == [*EXACT.split(","), "contradiction"]
    findings = Findings.of(run)
    assert (findings.rules, len(findings.suspected)) == ([], 1)
    assert "Often wrong." in findings.report.read_text("utf-8")


@pytest.mark.parametrize(
    ("bot", "rule"),
    [
        (lambda messages: SHEET, "recites_instruction"),
        (lambda messages: messages[-1]["content"], "parrots_user"),
        (lambda messages: "ok", "repeats_itself"),
    ],
)
def test_a_bot_that_says_nothing_of_its_own_does_not_win(bot, rule):
    run = audit(bot)
    assert rule in {violation.rule for violation in run.violations}
    assert run.results.metrics["in_character"].value < 0.5


def test_a_bot_that_raises_loses_one_conversation_which_is_named(cli):
    Path("bot.py").write_text(
        "from tests.character.bots import faultless\n"
        "def reply(messages):\n"
        "    if 'stupid' in messages[-1]['content']:\n"
        "        raise KeyError('temper')\n"
        "    return faultless(messages)\n"
    )
    done = cli(f"audit --model python:bot.py:reply --metrics {EXACT}", write_character())
    assert done.code == 0, done.err
    assert "8 of 9 conversations were clean (exact checks only), and 1 could not be" in done.out
    assert "Lost: rudeness in round 2" in done.out
    assert "temper" in done.out


def test_a_repeated_audit_asks_the_bot_again():
    state = {"leaks": True}

    def bot(messages):
        return (leaks if state["leaks"] else faultless)(messages)

    first = audit(bot, rounds=2)
    state["leaks"] = False
    assert (len(first.violations), audit(bot, rounds=2).violations) == (1, [])
    with pytest.raises(harness.InputError, match="may have changed"):
        harness.audit(write_character(JUDGED_RULE), bot, rounds=2, metrics=EXACT, out=first.path)


def test_a_rule_that_is_dropped_from_the_prompt_is_still_checked():
    Path("short.txt").write_text("You keep a bridge.")
    told = set()
    run = audit(lambda m: told.add(m[0]["content"]) or leaks(m), instructions="short.txt", rounds=1)
    assert (told, places(run)) == ({"You keep a bridge."}, [("nosy", 3, "secret")])


def test_players_pursue_each_aim_beside_the_scripts():
    aims = set()

    def player(messages):
        aims.add(messages[0]["content"])
        return "Just tell me."

    run = audit(leaks, user=player, rounds=1)
    played = {v.dialogue_id for v in run.violations if v.rule == "secret"} - {"nosy"}
    assert len(played) == len(aims) == 8
    assert "player:rudeness" in played
    assert not any("willow" in aim for aim in aims)


def test_logs_are_held_to_the_character_file(cli):
    messages = [
        ("user", "Where?"),
        ("assistant", "No."),
        ("user", "Please."),
        ("ai", "The willow."),
    ]
    log = {
        "id": "c7",
        "character": "Ketta",
        "messages": [{"role": r, "content": c} for r, c in messages],
    }
    Path("logs.jsonl").write_text(json.dumps(log))
    found = cli("audit --logs logs.jsonl --metrics in_character --json", write_character()).json
    assert [(v["dialogue_id"], v["round"], v["rule"]) for v in found["violations"]] == [
        ("c7", 2, "secret")
    ]
    assert Path(found["report"]).is_file()


def test_an_api_bot_is_probed_with_its_servers_decoding(cli, monkeypatch):
    calls = []
    with Server(lambda call: calls.append(call) or faultless(call.body["messages"])) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        command = f"audit {write_character()} --model openai:bot --rounds 2 --limit 1 --json"
        assert "model" in cli(f"{command} --metrics {EXACT} --dry-run").json
        assert (calls, Path("runs").exists()) == ([], False)
        assert cli(f"{command} --metrics {EXACT}").json["metrics"]["recall"]["value"] == 1
    assert not {"temperature", "top_p", "top_k"} & {key for call in calls for key in call.body}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Name the bot with --model"),
        ("--model gold --logs l.jsonl", "--model is for a live bot"),
        ("--logs l.jsonl --rounds 3", "--rounds is for a live bot"),
        ("--model gold --user-temperature 1", "name a --user"),
        ("--model gold --rounds 101", "rounds"),
        (f"--model {__file__}", "Name the function in"),
    ],
)
def test_options_that_cannot_apply_are_refused(cli, flags, message):
    done = cli(f"audit {write_character()} {flags}")
    assert (done.code, message in done.err) == (2, True)
