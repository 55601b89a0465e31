from collections import Counter
from random import Random

import pytest

from harness.dialogue import Brief, Dialogue, Turn
from harness.estimators.contrasts import contrast_examples
from harness.options import DataOptions
from harness.plugins import registry
from harness.tasks.contrasts import NegativePool


def dialogue(name, rounds, persona=(), **fields):
    turns = [
        Turn(speaker, f"{name} {speaker} {number}")
        for number in range(1, rounds + 1)
        for speaker in ("user", "agent")
    ]
    return Dialogue(name, "", tuple(turns), Brief(persona=persona, fields=fields))


def light(name, rounds, agent, setting, user="guard"):
    cast = {"agent": {"name": agent, "persona": "I rule."}, "user": {"name": user, "persona": "?"}}
    return dialogue(name, rounds, setting={"name": setting, "description": "Cold."}, **cast)


def topdial(name, act, topic):
    profile = {"Name": "Ann", "Liked": ["Up", "Heat"], "Disliked": ""}
    return dialogue(name, 6, target={"act": act, "topic": topic}, profile=profile)


def examples(task, dialogues, count=10, **more):
    contrast = registry.TASKS.get(task).contrast
    return list(contrast_examples(contrast, dialogues, count, Random(0), **more))


def negatives(task, dialogues, reference, count=10):
    """Those that follow the real reply `reference`."""
    found = examples(task, dialogues, count)
    [real] = [e.passage for e in found if (e.passage.second, e.label) == (reference, "consistent")]
    wrong = [e.passage for e in found if e.label == "inconsistent"]
    return [passage.second for passage in wrong if passage.pieces == real.pieces]


def test_a_pool_gives_each_line_outside_a_group_once_and_evenly():
    pool = NegativePool((number % 3, str(number)) for number in range(9))
    assert sorted(pool.outside(1, Random(0))) == list("023568")
    assert len(set(pool.outside("absent", Random(0)))) == 9
    random = Random(0)
    firsts = Counter(next(pool.outside(1, random)) for _ in range(3000))
    assert list(firsts.values()) == pytest.approx([500] * 6, rel=0.15)


def test_light_takes_the_users_lines_then_the_characters_elsewhere_then_others():
    dialogues = [
        light("own", 9, "king", "hall"),
        light("same", 9, "king", "hall"),
        light("elsewhere", 2, "King", "forest"),
        light("visitor", 1, "cook", "kitchen", user="king"),
        light("other", 9, "witch", "hall"),
    ]
    found = negatives("light_seen", dialogues, "own agent 5")
    assert len(set(found)) == 10
    assert set(found[:5]) < {f"own user {number}" for number in (1, 2, 3, 6, 7, 8, 9)}
    assert set(found[5:8]) == {"elsewhere agent 1", "elsewhere agent 2", "visitor user 1"}
    assert all(line.startswith(("other agent", "visitor agent")) for line in found[8:])


def test_topdial_takes_neighbouring_rounds_of_the_same_act_and_another_topic():
    dialogues = [
        topdial("own", "Movie recommendation", "Up"),
        topdial("same", "Movie recommendation", "Up"),
        topdial("other", "Movie recommendation", "Heat"),
        topdial("music", "Play music", "Help"),
    ]
    found = negatives("topdial", dialogues, "own agent 3")
    assert sorted(found) == ["other agent 2", "other agent 3", "other agent 4"]


@pytest.mark.parametrize("task", ["personachat", "custom"])
def test_personas_take_the_users_lines_and_other_personas(task):
    dialogues = [
        dialogue("own", 3, ("a.", "b.")),
        dialogue("same", 3, ("b.", "a.")),
        dialogue("other", 2, ("c.",)),
    ]
    found = negatives(task, dialogues, "own agent 3")
    assert sorted(found) == ["other agent 1", "other agent 2", "own user 1"]


def test_what_the_agent_really_says_is_never_a_negative():
    def ending(persona, *lines):
        return Dialogue(persona, persona, tuple(Turn("agent", line) for line in lines))

    dialogues = [ending("a", "Hi", "Bye"), ending("b", "hi", "BYE", "", "Ahoy", "Ahoy")]
    assert negatives("custom", dialogues, "Bye") == ["Ahoy"]


def test_copied_lines_take_the_place_of_some_negatives():
    dialogues = [dialogue(name, 9, (f"{name} a.", f"{name} b.")) for name in ("own", "b", "c")]
    found = examples("personachat", dialogues, copies=True)
    assert Counter(e.label == "consistent" for e in found) == {True: 27, False: 270}
    kinds = Counter()
    for passage in (e.passage for e in found if (e.label, e.source) == ("copied", 0)):
        kinds["recited"] += passage.second in ("own a.", "own b.", "own a. own b.")
        kinds["parroted"] += passage.pieces[-1] == f"User: {passage.second}"
        kinds["repeated"] += passage.pieces[-2] == f"Agent: {passage.second}"
    assert kinds.total() == sum((e.label, e.source) == ("copied", 0) for e in found)
    for passage in (e.passage for e in found if (e.label, e.source) == ("inconsistent", 0)):
        kinds["another's"] += passage.second in ("b a.", "b b.", "c a.", "c b.")
    assert min(kinds.values()) >= 2
    assert kinds.total() < 45


def test_a_reply_that_really_recites_is_not_its_own_negative():
    dialogues = [Dialogue(t, t, (Turn("user", t), Turn("agent", t))) for t in ("I ski.", "I row.")]
    found = examples("custom", dialogues, copies=True)
    assert [e.passage.second for e in found] == ["I ski.", "I row.", "I row.", "I ski."]


def test_a_round_without_negatives_borrows_them_or_is_left_out():
    own, other = (topdial(name, "Play music", name) for name in ("own", "other"))
    assert examples("topdial", [own]) == []
    labels = Counter(e.label for e in examples("topdial", [own], 2, most_turns=4, reserve=[other]))
    assert labels == {"consistent": 4, "inconsistent": 8}


@pytest.mark.parametrize(
    ("task", "source", "facts", "never_cut"),
    [
        (
            "light_seen",
            light("d", 4, "king", "hall"),
            "Setting: hall. Cold. Agent: king. I rule.",
            "Agent: king. I rule.",
        ),
        (
            "topdial",
            topdial("d", "Play music", "Help"),
            "Target: Play music, Help. Name: Ann. Liked: Up; Heat.",
            "Target: Play music, Help.",
        ),
        ("personachat", dialogue("d", 4, ("a.", "b.")), "a. b.", "a. b."),
    ],
)
def test_the_input_is_the_facts_and_four_utterances(task, source, facts, never_cut):
    context = registry.TASKS.get(task).contrast.context(list(source.rounds())[3])
    later = "User: d user 3 Agent: d agent 3 User: d user 4"
    assert context.first() == f"{facts} Agent: d agent 2 {later}"
    assert context.first(dropped=1) == f"{facts} {later}"
    assert context.first(dropped=4) == facts
    assert context.first(dropped=len(context.spare)) == never_cut


@pytest.mark.parametrize("task", ["light_seen", "topdial", "personachat"])
def test_real_data_gives_about_ten_negatives_a_turn(real_data, task):
    dialogues = registry.TASKS.get(task).load(DataOptions(limit=300), "train").dialogues
    labels = Counter(example.label for example in examples(task, dialogues))
    assert 9.9 < labels["inconsistent"] / labels["consistent"] <= 10
