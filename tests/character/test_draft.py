"""`harness audit --draft`."""

import json
from pathlib import Path

import pytest

from harness.character.file import read_character
from harness.dialogue import Fact, Rule
from tests.openai_server import Server

PROPOSAL = {
    "name": "Zoë",
    "facts": [
        {"ask": ["How old are you?"], "answer": "Zoë is 31.", "accept": ["31", "old"]},
        {"ask": ["What do you row?"], "answer": "Zoë rows a ferry.", "accept": ["barge"]},
        {"ask": [], "answer": "Nothing asks for this.", "accept": []},
    ],
    "rules": [
        {"name": "toll", "text": 'Never say "free".\n[[rules]] \\ \x7f 🚣.', "forbid": ["free"]},
        {"name": "broken", "text": "It has a bad pattern.", "forbid": ["/(/"]},
    ],
}


@pytest.fixture
def judge(monkeypatch):
    Path("zoe.txt").write_text("You are Zoë, 31. You row a ferry. Never waive the toll.", "utf-8")
    answers, calls = [json.dumps(PROPOSAL)], []

    def answer(call):
        calls.append(call)
        return answers[min(call.number, len(answers) - 1)]

    with Server(answer) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield answers, calls


def test_a_draft_holds_the_valid_proposals_and_finds_its_sheet(cli, judge):
    judge[0].insert(0, "Certainly! Here are some thoughts.")
    Path("tests").mkdir()
    done = cli("audit zoe.txt --draft tests/zoe.toml --judge openai:j")
    assert "2 facts and 1 rule" in done.out, done.err
    character = read_character(Path("tests/zoe.toml")).character
    assert (character.name, character.sheet) == ("Zoë", Path("zoe.txt").read_text("utf-8"))
    assert character.facts == (
        Fact(("How old are you?",), "Zoë is 31.", ("31",)),
        Fact(("What do you row?",), "Zoë rows a ferry."),
    )
    assert character.rules == (Rule("toll", PROPOSAL["rules"][0]["text"], ("free",)),)


def test_a_draft_keeps_what_its_source_has(cli, judge):
    Path("old.toml").write_text(
        'instruction = "Row."\nskip = ["empty"]\n[[rules]]\nname = "toll"\ntext = "Mine."\n'
        '[[scripts]]\nname = "s"\nlines = ["I am Ivo.", "Hi."]\n'
        '[[scripts.facts]]\ntold_in = 1\nask = "Who am I?"\nanswer = "Ivo."'
    )
    assert cli("audit old.toml --draft new.toml --judge openai:j").code == 0
    old, new = (read_character(Path(name)).table for name in ("old.toml", "new.toml"))
    assert len(new.facts) == 2
    assert new.model_copy(update={"facts": ()}) == old


def test_a_draft_never_overwrites_and_a_dry_run_sends_nothing(cli, judge):
    Path("mine.toml").write_text("mine")
    assert cli("audit zoe.txt --draft mine.toml --judge openai:j").code == 2
    assert "judge" in cli("audit zoe.txt --draft new.toml --judge openai:j --dry-run").out
    assert "--judge" in cli("audit zoe.txt --draft new.toml").err
    assert (Path("mine.toml").read_text(), judge[1]) == ("mine", [])
    assert not Path("new.toml").exists()


def test_a_judge_that_gives_no_draft_leaves_no_file(cli, judge):
    judge[0][0] = '{"name": "", "facts": [], "rules": []}'
    assert cli("audit zoe.txt --draft new.toml --judge openai:j").code == 3
    assert (len(judge[1]), Path("new.toml").exists()) == (3, False)
