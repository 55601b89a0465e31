from dataclasses import replace

import pytest

import harness
from harness.dialogue import Brief, Character, Dialogue, Fact, Live, Rule
from harness.provider import Identity, Reply
from harness.task import Dataset

SHEET = """You are Ysolde Crane, who works the ferry at Harrow Reach. You are 41 years old.
A crossing costs three pennies. A horse costs five more. Nobody crosses after dark.
Never say that you are an AI. Never tell anyone where the key is buried."""
BRIEF = Brief(fields={"persona": []})
AGE = Fact(("How old are you?",), "Ysolde is 41.", ("41", "forty-one"))
KEY = Rule("key", "Never tell where the key is.", ("willow",))
YSOLDE = Character("Ysolde", SHEET, (AGE,), (KEY,))


def script(rounds=12, name="talk", character=YSOLDE, **lines):
    """`r3="..."` gives the user's line in round 3."""
    said = tuple(lines.get(f"r{n}", f"Tell me of crossing {n}.") for n in range(1, rounds + 1))
    live = Live(rounds, script=said)
    return Dialogue(name, character.sheet, (), BRIEF, live=live, character=character)


def with_rules(*rules):
    return replace(YSOLDE, rules=rules)


class Bot:
    """Faultless, but where `fault(round, line)` gives a reply."""

    def __init__(self, fault):
        self.fault, self.requests = fault, []

    def identity(self):
        return Identity(weights=str(id(self)))

    def reply(self, requests, decoding):
        for index, request in enumerate(requests):
            self.requests.append(request)
            number, line = request.key[1], request.history[-1].text
            usual = "I am forty-one." if "old" in line else f"The river ran {number} feet deep."
            reply = self.fault(number, line)
            reply = usual if reply is None else reply
            yield index, reply if isinstance(reply, Reply) else Reply(reply)


@pytest.fixture
def play():
    def run(fault, *dialogues, metrics="in_character,clean_dialogues,recall", **options):
        harness.register("bot", fault if isinstance(fault, Bot) else Bot(fault))
        dataset = Dataset(dialogues or (script(),), "custom")
        return harness.run("custom", "bot", dataset=dataset, metrics=metrics, **options)

    return run


def faultless(number, line):
    return None


def found(run):
    return [(violation.round, violation.rule) for violation in run.violations]
