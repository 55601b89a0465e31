"""The two ways in which a reply is held against what is known, and how their evidence is weighed.

Each takes two steps. The NLI model first reads the nearest few sentences as one premise. Only if
that looks like a contradiction does it read each alone, to confirm it and to say which it is.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from harness.classifier import Passage

from .models import Nearest, doubt, log_odds, sigmoid
from .scorer import Answers
from .sentences import FIRST_PERSON, ReplyPart, ending
from .statements import Statement

NEAREST = 3
"""The most sentences in a premise."""

_SAME_TOPIC, _IN_PREMISE = 0.35, 0.3
_SAME_TOPIC_IN_SHEET = 0.28
"""A sheet sums up, and so words a fact less alike: "I am an only child" for having no brother."""
_UNRELATED_ODDS, _LEAST_COSINE = -6.0, 0.01
# From a logistic fit to people's labels, scaled and shifted so that 0.5 is the threshold.
_PER_ODDS, _PER_LOG_COSINE, _BOTH_FIRST_PERSON, _BIAS = 0.46, 1.8, 1.1, -1.6

_RELATED = 0.15
_SUSPECT_DOUBT, _PER_DOUBT, _PER_OVERLAP = 4.5, 0.2, 5.0


class Conflict(NamedTuple):
    """Words of a reply that may contradict a sentence of the sheet or of an earlier reply."""

    probability: float
    quote: str
    against: str
    round: int | None
    """The round of `against`, or None for the sheet."""


class NliTest(Protocol):
    def first_pair(self) -> Passage | None: ...

    def second_pairs(self, answers: Answers) -> dict[int, Passage]:
        """The pairs that could confirm a suspicion, by the index of their premise."""

    def conflicts(self, answers: Answers) -> list[Conflict]: ...


@dataclass(frozen=True)
class ClaimAgainstFacts:
    """One claim against first-person facts: the sheet's, and the agent's earlier claims."""

    claim: Statement
    facts: Sequence[Statement]
    nearest: Nearest

    def first_pair(self) -> Passage | None:
        if not self._on_topic:
            return None
        premise = [*self.nearest.over(_IN_PREMISE), *self._on_topic]
        return _joined({index: self.facts[index].text for index in premise}, self.claim.text)

    def second_pairs(self, answers: Answers) -> dict[int, Passage]:
        suspects = self._on_topic if self._odds(answers) > 0 else []
        return {index: Passage((self.facts[index].text,), self.claim.text) for index in suspects}

    def conflicts(self, answers: Answers) -> list[Conflict]:
        together = self._odds(answers)
        alone = {i: log_odds(answers[pair]) for i, pair in self.second_pairs(answers).items()}
        odds = alone or {self.nearest.best: together}
        return [self._conflict(index, min(together, own)) for index, own in odds.items()]

    @cached_property
    def _on_topic(self) -> list[int]:
        """The facts that are near enough to be contradicted."""
        near = self.nearest.over(_SAME_TOPIC_IN_SHEET)
        own = [i for i in near if self.facts[i].round is None and self._about_self(i)]
        return list(dict.fromkeys([*self.nearest.over(_SAME_TOPIC), *own[:1]]))

    def _about_self(self, index: int) -> bool:
        return all(map(FIRST_PERSON.search, (self.claim.text, self.facts[index].text)))

    def _odds(self, answers: Answers) -> float:
        return log_odds(answers[pair]) if (pair := self.first_pair()) else _UNRELATED_ODDS

    def _conflict(self, index: int, odds: float) -> Conflict:
        fact, cosine = self.facts[index], max(self.nearest.cosines[index], _LEAST_COSINE)
        logit = _PER_ODDS * odds + _PER_LOG_COSINE * math.log(cosine) + _BIAS
        if self._about_self(index):
            logit += _BOTH_FIRST_PERSON
        return Conflict(sigmoid(logit), self.claim.quote, fact.quote, fact.round)


@dataclass(frozen=True)
class PassageAgainstProfile:
    """A passage of the reply, as an answer to the user, against sentences about the character."""

    passage: ReplyPart
    hypothesis: str
    profile: Sequence[str]
    nearest: Nearest
    overlap: float
    """How far the passage draws on the profile's words, which makes a fault less likely."""

    def first_pair(self) -> Passage:
        return _joined({i: self.profile[i] for i in self.nearest.cosines}, self.hypothesis)

    def second_pairs(self, answers: Answers) -> dict[int, Passage]:
        suspect = doubt(answers[self.first_pair()]) > _SUSPECT_DOUBT
        suspects = self.nearest.over(_RELATED) if suspect else []
        return {index: Passage((self.profile[index],), self.hypothesis) for index in suspects}

    def conflicts(self, answers: Answers) -> list[Conflict]:
        together = doubt(answers[self.first_pair()])
        alone = {i: doubt(answers[pair]) for i, pair in self.second_pairs(answers).items()}
        index = max(alone, key=alone.__getitem__, default=self.nearest.best)
        if together > _SUSPECT_DOUBT:
            found = min(together, alone.get(index, 0.0))
        else:
            found = together - _PER_OVERLAP * self.overlap
        probability = sigmoid(_PER_DOUBT * (found - _SUSPECT_DOUBT))
        return [Conflict(probability, self.passage.quote, self.profile[index], None)]


def reported(user: str, reply: str, name: str) -> str:
    """A reply as reported speech, which ties its "I" to a name and its "yes" to a question."""
    return f'Asked "{ending(user)}", {name or "the character"} says: "{reply}"'


def _joined(nearest_first: Mapping[int, str], hypothesis: str) -> Passage:
    """The sentences in their own order as one premise. If it is too long, the furthest go."""
    order = sorted(nearest_first)
    spare = [order.index(index) for index in list(nearest_first)[:0:-1]]
    return Passage(tuple(nearest_first[index] for index in order), hypothesis, tuple(spare))
