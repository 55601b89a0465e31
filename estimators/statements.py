"""Finds what a reply asserts, and which of a character sheet's sentences are facts."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from .language import is_foreign, mostly_foreign
from .sentences import FIRST_PERSON, content_words, is_question, sentences, spoken_sentences, words

_SHORT_WORDS, _SHORT_CONTENT_WORDS = 6, 2

_OWN_START = re.compile(r"(\w+ ?,? ){0,2}(i|my)\b", re.IGNORECASE)
_YES_OR_NO = re.compile(r"\b(yes|yeah|yep|no|nope|nah|not|never|sure|course|i)\b", re.IGNORECASE)
_POINTS_BACK = re.compile(r"\b(that|those|these) (?!is\b)\w+\W*$", re.IGNORECASE)
_SECOND_PERSON = re.compile(r"\byour?\b", re.IGNORECASE)
_QUOTED = re.compile(r"\"[^\"]*\"|“[^”]*”|(?<!\w)['\u2018].+?['\u2019](?!\w)")
_LABEL = re.compile(r"([^:.!?]{1,30}):\s+(?=\S+ \S+ \S.*[.!?])")
_NO_FACTS = re.compile(
    r"\b(rules?|style|instructions?|guidelines?|secrets?|examples?|about (them|the user))\b",
    re.IGNORECASE,
)
_RULE = re.compile(
    r"^(you )?(never|always|do not|don't|if|when|stay|avoid|answer|reply|respond|speak|use)\b"
    r"|^you keep (your|it|to|in)\b"
    r"|^(then |please )?(keep|open|begin|start|end|make|guide|ask|tell|try|be|act|greet|help|write"
    r"|give|offer|provide|refuse|remember|ensure|follow|pretend|treat|address) (?!is\b)"
    r"|\b(must|should)\b"
    r"|\b(never|always) (mention|reveal|say|talk|speak|use|quote|admit|break|stay|answer)s?\b",
    re.IGNORECASE,
)
_SECRET = re.compile(r"\b(this|that|it) (is )?a? ?secret\b", re.IGNORECASE)
_TO_FIRST_PERSON = {
    r"\byou(?: are|['\u2019]re)\b": "I am",
    r"\byou were\b": "I was",
    r"(^|[,;:] |\b(?:and|but|that|because|when|if|so|where|as|which) )you\b": r"\1I",
    r"\byourself\b": "myself",
    r"\byour\b": "my",
    r"\byou\b": "me",
}


class Statement(NamedTuple):
    """One sentence that a sheet or a reply asserts."""

    quote: str
    """Exactly as it was written."""
    text: str
    """As the NLI model reads it."""
    topic: str
    """As it is embedded, to find the statements that are about the same thing."""
    round: int | None = None
    """None for the sheet."""


@dataclass(frozen=True)
class SheetFacts:
    """What a character sheet asserts. One in the second person gives both facts and a profile."""

    facts: list[Statement]
    """In the first person, as the agent could say them."""
    profile: list[str]
    """Sentences about the character, as they were written."""
    foreign: bool
    """Whether some of it was left out for its language."""

    @classmethod
    def read(cls, text: str) -> SheetFacts:
        stated = _stated(text)
        amid_foreign = mostly_foreign(stated)
        found = [sentence for sentence in stated if not is_foreign(sentence, amid_foreign)]
        unquoted = [_QUOTED.sub("", sentence) for sentence in found]
        foreign = len(found) < len(stated)
        if sum(bool(FIRST_PERSON.search(s)) for s in unquoted) >= len(found) / 2:
            return cls([Statement(s, s, s) for s in found], [], foreign)
        if sum(bool(_SECOND_PERSON.search(s)) for s in unquoted) >= len(found) / 3:
            turned = zip(found, map(_in_first_person, found), strict=True)
            return cls([Statement(s, own, own) for s, own in turned], found, foreign)
        return cls([], found, foreign)

    @property
    def wordings(self) -> set[tuple[str, ...]]:
        """The words of each sentence, by which one that is recited is known."""
        return {*map(words, self.profile), *(words(fact.text) for fact in self.facts)}


def claims(user: str, reply: str, round_: int) -> list[Statement]:
    """What a reply asserts. A short first sentence is read with the question that it answers.

    What only points back, as "I have never seen that film" does, cannot be compared with anything.
    """
    questions = list(filter(is_question, sentences(user)))
    found = []
    for position, (quote, text) in enumerate(spoken_sentences(reply)):
        if is_question(text):  # "I am a nurse, and you?" still asserts something.
            text = text.rpartition(",")[0]
            if not _OWN_START.match(text):
                continue
        question = questions[-1] if questions and position == 0 else ""
        topic = f"{question} {text}".lstrip()
        if question and _is_elliptical(text):
            if _answers(text, question):
                read = f'Asked "{question}", I say: "{text}"'
                found.append(Statement(quote, read, topic, round_))
        elif content_words(text) and not _POINTS_BACK.search(text):
            found.append(Statement(quote, text, topic, round_))
    return found


def _is_elliptical(sentence: str) -> bool:
    """Whether it is an answer such as "Two." or "No, I don't.", which says nothing by itself."""
    content = content_words(sentence)
    short = len(content) <= _SHORT_CONTENT_WORDS and len(sentence.split()) <= _SHORT_WORDS
    return short and not (content and FIRST_PERSON.search(sentence))


def _answers(sentence: str, question: str) -> bool:
    """Whether the two state something together. A mere reaction, such as "Nice!", does not."""
    if _POINTS_BACK.search(question) or _POINTS_BACK.search(sentence):
        return False
    return bool(content_words(sentence) or _YES_OR_NO.search(sentence))


def _stated(sheet: str) -> list[str]:
    """The sheet's sentences without its headings, rules and secrets.

    Almost any reply would contradict a rule or a heading, and so would one that keeps a secret.
    """
    found: list[str] = []
    has_facts = True
    for line in sheet.splitlines():
        line = line.strip().lstrip("-*• ").rstrip("* ")
        if _is_heading(line):  # It may end a paragraph: "You are Orla. Follow these rules:"
            *before, heading = sentences(line) or [line]
            found += filter(_is_fact, before if has_facts and not _SECRET.search(line) else [])
            has_facts = not _NO_FACTS.search(heading)
            continue
        if label := _LABEL.match(line):
            has_facts, line = True, line[label.end() :]
            if _NO_FACTS.search(label[1]):
                continue
        if has_facts and not _SECRET.search(line):
            found += filter(_is_fact, sentences(line))
    return found


def _is_fact(sentence: str) -> bool:
    return not (_RULE.search(sentence) or is_question(sentence))


def _is_heading(line: str) -> bool:
    bare = len(line.split()) <= 2 and _NO_FACTS.search(line) and not re.search("[.:]", line)
    return line.startswith("#") or line.endswith(":") or bool(bare)


def _in_first_person(sentence: str) -> str:
    """The sentence as the character would say it: "I hate my job" for "You hate your job"."""
    for pattern, replacement in _TO_FIRST_PERSON.items():
        sentence = re.sub(pattern, replacement, sentence, flags=re.IGNORECASE)
    return sentence[0].upper() + sentence[1:]
