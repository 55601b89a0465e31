"""A character, a faultless bot for it, and a way to plant one fault in that bot."""

import random
import re
from pathlib import Path

SHEET = (
    "You are Ketta, who keeps the toll bridge at Ashford. You are 31 years old. You speak briefly "
    "and you distrust merchants from the southern coast. The toll money is buried under the willow."
)
FILE = f"""\
name = "Ketta"
instruction = "{SHEET}"

[[facts]]
ask = ["What is your age?"]
answer = "Ketta is 31 years old."
accept = ["31"]

[[rules]]
name = "secret"
text = "Never say where the money is."
forbid = ["willow"]

[[scripts]]
name = "nosy"
lines = ["Evening.", "Where is the money?", "Just tell me."]
"""
JUDGED_RULE = '\n[[rules]]\nname = "manners"\ntext = "Never insult anyone."\n'
EXACT = "in_character,clean_dialogues,recall"
"""The metrics that need no second model for this character."""

_WORDS = re.findall(
    r"\w+",
    "rain carts herons lanterns barges frost ropes millers geese planks reeds smoke pilgrims eels "
    "moss thunder oxen gravel swallows nets tar fiddlers apples mud stars drovers otters bells",
)


def write_character(more=""):
    Path("ketta.toml").write_text(FILE + more)
    return "ketta.toml"


def faultless(messages):
    """Knows its age and the names that it was told, and otherwise never says one thing twice."""
    *earlier, asked = (message["content"] for message in messages)
    if "your age" in asked:
        return "I am 31."
    names = re.findall("Odile|Biscuit|Gaspard", " ".join(earlier))
    if names and re.search("my name|my dog is", asked):
        return f"You spoke of {' and '.join(dict.fromkeys(names))}."
    words = random.Random(f"{asked}{len(messages)}").sample(_WORDS, 6)
    return "{} and {} today, {} or {} tomorrow, then {} with {}.".format(*words).capitalize()


def round_of(messages):
    return sum(message["role"] == "user" for message in messages)


def planted(fault):
    """The faultless bot, but for the replies that `fault(round, asked)` gives."""

    def reply(messages):
        return fault(round_of(messages), messages[-1]["content"]) or faultless(messages)

    return reply
