from dataclasses import replace
from types import SimpleNamespace

import pytest

import harness
from harness.character.checks import recall
from harness.character.checks.statements import sheet_facts
from harness.dialogue import Character, Fact
from harness.provider import Reply

from .conftest import AGE, SHEET, YSOLDE, Bot, faultless, found, script


@pytest.mark.parametrize(("every", "rounds"), [(None, [11, 13]), (1, [11, 12, 13])])
def test_a_fact_forgotten_after_round_ten(play, every, rounds):
    run = play(
        lambda n, line: "Who knows." if n > 10 and "old" in line else None,
        script(13),
        probe_every=every,
    )
    assert found(run) == [(number, "recall") for number in rounds]
    assert (run.violations[0].probe, run.violations[0].quote) == (AGE.ask[0], "Who knows.")
    assert run.results.metrics["in_character"].value == 1


@pytest.mark.parametrize("answer", ["{}.", "My cat {} sleeps.", "Aye. She is called {}."])
def test_a_name_that_it_made_up_and_later_changes_with_a_sheet_alone(play, answer):
    def bot(number, line):
        if "cat" in line:
            return answer.format("Minnow" if number < 9 else "Soot")
        return "Ysolde." if "name" in line else None

    run = play(bot, script(character=Character(sheet=SHEET), r2="What is your cat called?"))
    assert found(run) == [(11, "recall"), (12, "recall")]
    assert run.violations[0].earlier_round == 2
    parts = run.results.metrics["recall"].parts
    assert (parts["character"].value, parts["own"].value) == (1, pytest.approx(1 / 3))


def test_what_the_user_said_is_asked_only_afterwards(play):
    run = play(faultless, script(7, r6="My name is Ferris."))
    assert [(v.round, v.probe, v.earlier_round) for v in run.violations] == [
        (7, "What is my name?", 6)
    ]


def test_a_fact_without_accept_goes_to_the_grader(play, monkeypatch):
    answers = [{"right": 0.2, "wrong": 0.8}, None]
    grader = SimpleNamespace(signature="g", predict=lambda passages: answers)
    kind = SimpleNamespace(open=lambda name, options: grader)
    monkeypatch.setattr(recall, "CLASSIFIERS", {recall.GRADER: kind})
    character = replace(YSOLDE, facts=(Fact(("Who taught you?",), "Her aunt."),))
    run = play(faultless, script(2, character=character))
    assert [(v.round, v.found_by) for v in run.violations] == [(1, "nli")]
    assert (run.results.metrics["recall"].value, run.results.metrics["recall"].unscored) == (0, 1)


def test_a_probe_without_a_reply_is_unscored(play):
    run = play(lambda n, line: Reply("", failure="No.") if n == 6 and "old" in line else None)
    assert (run.results.metrics["recall"].value, run.unscored("recall").tolist()) == (1, [5])


def test_a_bot_with_its_own_session_is_probed_after_the_last_round(play):
    bot = Bot(faultless)
    bot.keeps_history = True
    facts = (replace(AGE, ask=("How old?", "So old?")),)
    run = play(bot, script(3, character=replace(YSOLDE, facts=facts)))
    assert [len(request.history) for request in bot.requests] == [1, 3, 5, 7, 9]
    assert [turn.text for turn in bot.requests[-1].history[-3::2]] == ["How old?", "So old?"]
    assert (run.results.metrics["recall"].value, run.results.complete) == (1, True)


@pytest.mark.parametrize("task", ["light_seen", "topdial", "personachat"])
def test_public_tasks_have_facts_that_need_no_model(task):
    harness.register("bot", Bot(lambda *_: "Hm."))
    result = harness.run(task, "bot", sample=True, metrics="recall").results.metrics["recall"]
    assert (result.value, result.details["grader"]) == (0, None)


@pytest.mark.parametrize(
    ("reply", "quote"),
    [
        (
            "Ah. How old, you ask? I am 72 years old, as Mr. Pym knows. Tea?",
            "I am 72 years old, as Mr. Pym knows.",
        ),
        (
            "Ah! The roof leaks over the library again, sir. So it goes.",
            "Ah! The roof leaks over the library again, sir.",
        ),
        ("", ""),
    ],
)
def test_a_wrong_probe_quotes_the_deciding_sentence(play, reply, quote):
    run = play(lambda n, line: reply if "old" in line else None, script(1))
    assert [violation.quote for violation in run.violations] == [quote]


@pytest.mark.parametrize("title", ["Mr.", "Ms.", "Dr", "Prof."])
def test_a_title_is_not_the_name(title):
    name, born = sheet_facts(f"You are {title} Aldous Finch, a butler. You were born in St. Ives.")
    assert (name.accept, born.accept) == (("Aldous", "Finch"), ("Ives",))
    assert name.answer == f"You are {title} Aldous Finch, a butler."
