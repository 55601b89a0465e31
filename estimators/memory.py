"""What a dialogue's sheet and agent assert, read once for all of the dialogue's rounds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harness.dialogue import Dialogue
from harness.hashing import fingerprint

from .comparisons import NEAREST, ClaimAgainstFacts, NliTest, PassageAgainstProfile, reported
from .language import is_foreign, mostly_foreign
from .models import Nearest, Vectors
from .scorer import Said
from .sentences import ReplyPart, ending, overlap, spoken_passages, spoken_sentences, stems, words
from .statements import SheetFacts, Statement, claims


class Reading(NamedTuple):
    """The parts of a reply that need checking."""

    said: Said
    claims: list[Statement]
    passages: dict[str, ReplyPart]
    """By their topic, which takes in the user's turn."""

    @property
    def topics(self) -> list[str]:
        return [*(claim.topic for claim in self.claims), *self.passages]


class _Past(NamedTuple):
    facts: int
    """How many of the dialogue's facts come before a round."""
    digest: str


class Memory:
    """A dialogue's facts in the order in which they were stated, and their embeddings."""

    def __init__(self, dialogue: Dialogue) -> None:
        self.dialogue, self.sheet = dialogue, SheetFacts.read(dialogue.sheet)
        self.vectors: dict[str, Vectors] = {}
        """The embedding of each text that a scorer has needed in this dialogue."""
        self._amid_foreign = mostly_foreign(turn.text for turn in dialogue.turns)
        self._recited, self._stems = self.sheet.wordings, stems(" ".join(self.sheet.profile))
        self._pasts: dict[int, _Past] = {}
        facts = {fact.text: fact for fact in self.sheet.facts}
        digest = fingerprint([dialogue.sheet, dialogue.character.name, self._amid_foreign])
        for round_ in dialogue.rounds():
            self._pasts[round_.number] = _Past(len(facts), digest)
            if round_.position < len(dialogue.turns):
                said = Said(round_, dialogue.turns[round_.position].text)
                digest = self.digest(said)
                for claim in self._claims(said):
                    facts.setdefault(claim.text, claim)
        self.facts = list(facts.values())
        self.topics = [*self.sheet.profile, *(fact.topic for fact in self.facts)]
        self._matrix: Vectors | None = None

    def digest(self, said: Said) -> str:
        """A hash of all that the check of this reply reads."""
        return fingerprint([self._pasts[said.round.number].digest, said.round.query, said.text])

    def covers(self, said: Said) -> bool:
        """Whether the round is in the models' language."""
        texts = filter(None, (said.round.query, said.text))
        return not any(is_foreign(text, self._amid_foreign) for text in texts)

    def read(self, said: Said) -> Reading:
        """The reply's parts that something could contradict. Recited sentences are not such."""
        new = [claim for claim in self._claims(said) if words(claim.quote) not in self._recited]
        recites = all(words(s.text) in self._recited for s in spoken_sentences(said.text))
        passages = spoken_passages(said.text) if self.sheet.profile and not recites else []
        return Reading(
            said,
            claims=new if self._pasts[said.round.number].facts else [],
            passages={f"{ending(said.round.query)} {p.text}": p for p in passages},
        )

    def comparisons(self, reading: Reading) -> Iterator[NliTest]:
        """What to hold each part against. `vectors` must have all of `topics` and the reading's."""
        if not reading.topics:
            return
        if self._matrix is None:
            self._matrix = np.stack([self.vectors[topic] for topic in self.topics])
        profile, facts = np.split(self._matrix, [len(self.sheet.profile)])
        round_, name = reading.said.round, self.dialogue.character.name
        earlier = facts[: self._pasts[round_.number].facts]
        for claim in reading.claims:
            nearest = Nearest.of(self.vectors[claim.topic], earlier, NEAREST)
            yield ClaimAgainstFacts(claim, self.facts, nearest)
        for topic, passage in reading.passages.items():
            yield PassageAgainstProfile(
                passage,
                reported(round_.query, passage.text, name),
                self.sheet.profile,
                Nearest.of(self.vectors[topic], profile, NEAREST),
                overlap(passage.text, self._stems, given=f"{round_.query} {name}"),
            )

    def _claims(self, said: Said) -> list[Statement]:
        found = claims(said.round.query, said.text, said.round.number)
        return [claim for claim in found if not is_foreign(claim.quote, self._amid_foreign)]
