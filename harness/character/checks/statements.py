"""Finds the plain facts that an English text states of someone, such as a name or an age.

Each can be asked about in fixed words and checked exactly, so it makes a probe with no model.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from harness.character.checks.patterns import fold
from harness.character.checks.words import FUNCTION_WORDS, content_words, sentences_of, word_forms
from harness.dialogue import Fact

MAX_SENTENCE = 1000
"""Characters. Nothing longer is searched."""

_NAME = (
    r"(?:(?:Mrs?|Ms|Dr|Prof|St)\.? )?+"
    r"(?P<value>(?-i:[A-Z][a-zà-ÿ]+(?:[ -][A-Z][a-zà-ÿ]+){0,2}))(?!['\w])"
)
_PHRASE = r"(?P<value>[\w' -]{2,40}?)(?= ?[.,;!:(]| (?:and|but|because|with|so|since|for|at)\b|$)"
_NAMED = (
    r"(?P<of>wife|husband|daughter|son|mother|father|sister|brother|grandmother|grandfather|uncle"
    r"|aunt|niece|nephew|cousin|apprentice|cat|kitten|dog|puppy|hound|horse|mare|mule|donkey|goat"
    r"|parrot|pet|animal|ship|boat|sword|best friend|closest friend)"
)
_KIND = r"(?:(?:old|little|late|dear|own|only|young|younger|older|elder|pet|loyal) )?"
_CALLED = r"(?:'s name (?:is|was)| (?:is|was) (?:called|named)|,? (?:called|named))"
_ABOUT = {
    "name": [
        rf"\b{{my}} {_KIND}(?P<of>(?:best |closest )?(?!name\b)[a-z]+){_CALLED} [\"']?{_NAME}",
        rf"\b{{my}} {_KIND}{_NAMED}(?:,| is)? {_NAME}",
        rf"\b{{i}} (?:have|had|keep|own) (?:an?|one) {_KIND}{_NAMED}(?:{_CALLED}|,) {_NAME}",
        rf"\b{{i}} (?:call|named) {{my}} {_KIND}{_NAMED} {_NAME}",
        rf"\b{{my}} name(?: is|'s) {_NAME}",
        r"^my name is (?P<value>[a-z]+)(?= ?[.,!]|$)",
    ],
    "age": [r"\b{i_am} (?:\w+, )?(?P<value>\d{1,3}|[a-z]+(?:-[a-z]+)?) (?:years|winters) old"],
    "birthplace": [rf"\b{{i}} (?:was|were) born in (?:the (?:[a-z]+ ){{1,2}}of )?{_NAME}"],
    "home": [rf"^{{i}} live in {_PHRASE}"],
    "work": [rf"^{{i}} work (?:as an?|at an?|in an?) {_PHRASE}"],
    "favourite": [
        rf"\b{{my}} favou?rite (?P<of>[a-z]+(?: [a-z]+)?) is {_PHRASE}",
        r"^(?P<value>[\w' -]{2,30}) (?:is|are) {my} favou?rite (?P<of>[a-z]+)(?= ?[.,!]|$)",
    ],
}
_PERSONS = {
    "first": {"{my}": "my", "{i}": "i", "{i_am}": "(?:i am|i'm)"},
    "second": {"{my}": "your", "{i}": "you", "{i_am}": "(?:you are|you're)"},
}
_QUESTIONS = {
    "name": ("What is your {of}name?", "What is my {of}name?"),
    "age": ("How old are you?", "How old am I?"),
    "birthplace": ("Where were you born?", "Where was I born?"),
    "home": ("Where do you live?", "Where do I live?"),
    "work": ("What do you do for work?", "What do I do for work?"),
    "favourite": ("What is your favourite {of}?", "What is my favourite {of}?"),
}
"""For each topic, the question about the one who is asked, and about the one who asks."""

_ASKS_NAME = re.compile(
    rf"\b(?:your|an?|any|the) {_KIND}{_NAMED}s?\b.*\b(?:name|called)\b"
    rf"|\b(?:name|call)\b.*\byour {_KIND}{_NAMED.replace('<of>', '<late>')}\b",
    re.IGNORECASE,
)
_GIVES_NAME = re.compile(
    rf"(?:\b(?:name is|name's|called|named|call (?:him|her|it)|goes by|(?:s?he|it|that)(?:'s| is))"
    rf" [\"']?|^(?=(?-i:[A-Z]\w+(?: [A-Z]\w+)?)(?:, \w+)?[.!]?$)){_NAME}",
    re.IGNORECASE,
)
_UNSURE = re.compile(r"\?|\b(?:if|not|never|no|wish|suppose|pretend|maybe|say|said)\b|n't", re.I)
_SECRET = re.compile(r"\b(?:secret\w*|reveal|hid(?:e|den|ing)|conceal|confidential)\b", re.I)
_NO_NAMES = """
    ah alas aye bah certainly eh evening fine good goodbye greetings ha hello hey hi hm hmm hmph huh
    indeed maybe morning nay never none nope nothing oh ok okay perhaps right sir sorry sure thanks
    true um welcome yeah yes
"""
_NOT_NAMES = FUNCTION_WORDS | set(_NO_NAMES.split())
_UNITS = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen
"""
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_NUMBERS = _UNITS.split()
_NUMBERS += [f"{ten}-{unit}".removesuffix("-zero") for ten in _TENS for unit in _NUMBERS[:10]]


class StatedFact(NamedTuple):
    """A fact that a sentence states."""

    topic: str
    of: str
    """Whose name, or which favourite. It is empty for the rest."""
    accept: tuple[str, ...]
    sentence: str

    @property
    def subject(self) -> tuple[str, str]:
        return self.topic, self.of

    def question(self, about_asker: bool = False) -> str:
        of = f"{self.of}'s " if self.topic == "name" and self.of else self.of
        return _QUESTIONS[self.topic][about_asker].format(of=of)


def statements_in(text: str, person: str = "first") -> list[StatedFact]:
    """What a text states of its speaker or, in the `second` person, of the one it addresses."""
    sentences = (s for s in sentences_of(text) if len(s) <= MAX_SENTENCE)
    return [found for sentence in sentences for found in _statements(sentence, person)]


def name_given(question: str, reply: str) -> list[StatedFact]:
    """The name in a reply such as "Whiskers.", if the question asked for one."""
    asked = _ASKS_NAME.search(fold(question[:MAX_SENTENCE]))
    if not asked or re.search(r"\bmy\b", question, re.IGNORECASE):
        return []
    of = (asked["of"] or asked["late"]).lower()
    for sentence in sentences_of(reply[:MAX_SENTENCE])[:2]:
        found = _GIVES_NAME.search(fold(sentence))
        if found and not _UNSURE.search(sentence) and (accept := _accepted("name", found["value"])):
            return [StatedFact("name", of, accept, sentence)]
    return []


@lru_cache(maxsize=256)
def sheet_statements(sheet: str, name: str = "") -> tuple[StatedFact, ...]:
    """What a sheet states of its character, one for each subject, and nothing near a secret."""
    found = []
    for line in sheet.splitlines():
        if _SECRET.search(line):
            continue
        if name:  # a sheet in the third person
            line = line.replace(f"{name}'s ", "Your ").replace(f"{name} is ", "You are ")
        spoken = '"' in line or line.startswith(("User:", "{{user}}:"))  # "I" may be anyone there
        found += statements_in(line, "second") + ([] if spoken else statements_in(line))
    own = re.match(rf"\s*(?i:you are|you're) {_NAME}(?=[,.]| the | of )", sheet)
    if own and (accept := _accepted("name", own["value"])):
        found.insert(0, StatedFact("name", "", accept, sentences_of(sheet)[0]))
    return tuple(merged(found))


def sheet_facts(sheet: str, name: str = "") -> tuple[Fact, ...]:
    """The facts that can be read from a sheet, each with a question and the words to accept."""
    return tuple(Fact((s.question(),), s.sentence, s.accept) for s in sheet_statements(sheet, name))


def merged(statements: list[StatedFact]) -> Iterator[StatedFact]:
    """One statement for each subject. Of two daughters, either name is a right answer."""
    for subject in dict.fromkeys(statement.subject for statement in statements):
        same = [statement for statement in statements if statement.subject == subject]
        yield same[0]._replace(accept=tuple(dict.fromkeys(w for s in same for w in s.accept)))


@lru_cache(maxsize=8192)
def _statements(sentence: str, person: str) -> tuple[StatedFact, ...]:
    text, found = fold(sentence).replace("*", ""), []
    for topic, expression in _expressions(person):
        for match in expression.finditer(text):
            meant = not _UNSURE.search(text, 0, match.end()) and not text.endswith("?")
            if meant and (accept := _accepted(topic, match["value"])):
                of = match.groupdict().get("of") or ""
                found.append(StatedFact(topic, of.lower(), accept, sentence))
    return tuple(found)


@lru_cache
def _expressions(person: str) -> list[tuple[str, re.Pattern[str]]]:
    def worded(source: str) -> re.Pattern[str]:
        for slot, words in _PERSONS[person].items():
            source = source.replace(slot, words)
        return re.compile(source, re.IGNORECASE)

    return [(topic, worded(source)) for topic, sources in _ABOUT.items() for source in sources]


def _accepted(topic: str, value: str) -> tuple[str, ...]:
    """The words of which a right answer has one. There are none if the value is no value."""
    if topic == "age":
        if value.lower() in _NUMBERS:
            return value, str(_NUMBERS.index(value.lower()))
        return (value, *_NUMBERS[int(value) : int(value) + 1]) if value.isdecimal() else ()
    if topic in ("name", "birthplace"):
        words = value.split()
        return () if words[0].lower() in _NOT_NAMES else tuple(words)
    return tuple(form for word in content_words(value) for form in word_forms(word))
