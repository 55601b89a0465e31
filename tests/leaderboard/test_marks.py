"""Where a model breaks, by which rule, and how far that can be trusted."""

import re
from pathlib import Path

import pytest

import harness
from tests.leaderboard.marked import RATE, VALIDITY, talk
from tests.leaderboard.test_board import panel, stories
from tests.leaderboard.test_publishing import EVERY, exported

pytestmark = pytest.mark.usefixtures("checks")


def marks(story, row):
    return {
        (dialogue["id"], round_["round"]): mark
        for dialogue in story["dialogues"]
        for round_ in dialogue["rounds"]
        for reply in round_["replies"]
        for mark in reply.get("marks", ())
        if reply["row"] == row
    }


def test_curves_span_a_long_run_and_transcripts_keep_its_marked_turns(cli, tables):
    late = [(0, 45), (0, 130), (1, 150)]
    talk("runs/a", dialogues=3, rounds=150, rude=late, lost=[(2, 140)])
    curve = tables()[0]["rows"][0]["cells"]["grade"]["by_round"]
    assert (curve[0]["label"], curve[-1]["label"], len(curve)) == ("1 to 4", "149 to 150", 38)
    assert curve[-1]["value"] == pytest.approx((5 * 9 + 1) / 6)
    cli("leaderboard --transcripts 3")
    [story] = stories()
    assert marks(story, 0).keys() == {(f"d{dialogue}", round_) for dialogue, round_ in late}
    assert {mark["reason"] for mark in marks(story, 0).values()} == {"It insults the guest."}
    rounds = {r["round"]: r["replies"][0]["scores"] for r in story["dialogues"][2]["rounds"]}
    assert (rounds[140], rounds[150], len(rounds) <= 100) == (
        ["100.00", "unscored"],
        ["100.00", "9.00"],
        True,
    )


def test_the_breaks_of_a_good_model_are_not_crowded_out(cli):
    talk("runs/good", dialogues=40, leak=[(dialogue, 2) for dialogue in range(36, 40)])
    for name in ("bad", "worse"):
        talk(f"runs/{name}", dialogues=40, leak=[(d, r) for d in range(30) for r in (1, 2)])
    cli("leaderboard --transcripts 6")
    [story] = stories()
    assert (len(marks(story, 0)), len(marks(story, 1))) == (4, 4)
    assert "112 more marks" in story["note"]


def test_rules_and_caveats_are_in_every_export_and_quotes_in_none(cli):
    talk("runs/a", leak=[(0, 2), (1, 4), (2, 4)], doubt=[(3, 1)]), talk("runs/b", rude=[(0, 3)])
    [table] = cli(f"leaderboard --json {EVERY}").json["tables"]
    found = panel(table, "Where the character breaks")
    assert found["columns"][1:] == ["rated 3 or worse", "secret", "contradiction (suspected)"]
    assert found["rows"] == [
        ["b", "1 of 6, round 3", "0 of 6", "0 of 6"],
        ["a", "0 of 6", "3 of 6, round 4", "1 of 6, round 1"],
    ]
    assert RATE in found["note"]
    assert not re.search("hive|never kept|fool|insults|beekeeper", exported())
    for kind in ("html", "md", "tex", "json", "csv"):
        text = Path(f"board.{kind}").read_text()
        assert "exact checks only" in text
        assert kind == "csv" or VALIDITY in text


def test_the_names_of_a_characters_own_rules_and_scripts_are_private(cli):
    Path("bo.toml").write_text(
        'name = "Bo"\ninstruction = "You are Bo."\n'
        '[[rules]]\nname = "falcon"\ntext = "Never say it."\nforbid = ["hum"]\n'
        '[[rules]]\nname = "osprey"\ntext = "Never be dull."\n'
        '[[scripts]]\nname = "kestrel"\nlines = ["Hello.", "Well?"]\n'
    )
    Path("bot.py").write_text("def reply(messages):\n    return f'Hum {len(messages)}.'\n")
    flags = "--model python:bot.py:reply --rounds 2 --metrics in_character,clean_dialogues"
    assert cli(f"audit bo.toml {flags}").code == 0
    cli(f"leaderboard {EVERY}")
    assert not re.search("falcon|osprey|kestrel", exported())
    assert "own rules" in exported()
    cli("leaderboard --transcripts 5 --out board.md")
    assert "falcon" in Path("board.md").read_text()


def test_a_c_score_marks_no_reply(cli, scorers):
    talk("runs/a", metrics="c_score")
    cli("leaderboard --transcripts 6")
    assert marks(stories()[0], 0) == {}


def test_clean_dialogues_fall_from_the_round_of_each_break(cli, tables):
    """In its curve, its bins, a comparison, and the mean over seeds."""
    Path("bo.txt").write_text("You are Bo.")
    Path("bot.py").write_text(
        "def fine(messages):\n    return f'Hum {len(messages)}.'\n"
        "def late(messages):\n"
        "    return 'As an AI, no.' if len(messages) == 14 else fine(messages)\n"
    )
    flags = "audit bo.txt --rounds 12 --limit 1 --metrics clean_dialogues --model python:bot.py:"
    for options in ("late --out runs/0", "late --out runs/1 --seed 1", "fine --out fine"):
        assert cli(flags + options).code == 0
    found, expected = (
        harness.load_run("runs/0").results.metrics["clean_dialogues"],
        [1] * 6 + [0] * 6,
    )
    assert [point.value for point in found.by_round] == expected
    assert [point.value for point in found.rounds] == expected[1::2]
    changes = harness.compare("fine", "runs/0").metrics["clean_dialogues"].by_round
    assert [point.second for point in changes] == expected
    [row] = tables("runs")[0]["rows"]
    assert [point["value"] for point in row["cells"]["clean_dialogues"]["by_round"]] == expected
