"""The contradiction check: each reply against the sheet and all that the agent has said before."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple
from weakref import WeakValueDictionary

from harness.classifier import Passage
from harness.dialogue import Dialogue
from harness.options import ScoringOptions

from .comparisons import Conflict, NliTest
from .memory import Memory
from .models import Models
from .scorer import Answers, Said

THRESHOLD = 0.5
"""A reply is marked if its probability is over this."""


class Suspicion(NamedTuple):
    """What the check made of one reply."""

    probability: float | None = None
    """None if the reply could not be checked."""
    marked: tuple[Conflict, ...] = ()
    """The conflicts that are over the threshold, the likeliest first."""
    foreign: bool = False
    """Whether its language is why it could not be checked. Otherwise it was too long."""


FOREIGN = Suspicion(foreign=True)


class Checker:
    """Checks many replies at once, so that the models get full batches."""

    _in_use: ClassVar[WeakValueDictionary[int, Checker]] = WeakValueDictionary()

    def __init__(self, models: Models) -> None:
        self.models = models
        self._memories: dict[int, Memory] = {}
        self._found: dict[str, Suspicion] = {}

    @classmethod
    def shared(cls, options: ScoringOptions) -> Checker:
        """The checker of the run that has this `options` object. It checks no reply twice."""
        return cls._in_use.setdefault(id(options), cls(Models.shared(options)))

    def recall(self, dialogues: Iterable[Dialogue]) -> None:
        """Read these dialogues, and forget all others."""
        distinct = {id(dialogue): dialogue for dialogue in dialogues}
        self._memories = {at: self._memories.get(at) or Memory(d) for at, d in distinct.items()}

    def memory(self, said: Said) -> Memory:
        """The memory of the reply's dialogue, which `recall` must have read."""
        return self._memories[id(said.round.dialogue)]

    def check(self, replies: Sequence[Said]) -> list[Suspicion]:
        """Each reply's finding. It is kept, as a run's other metric may ask for it too."""
        digests = [self.memory(said).digest(said) for said in replies]
        new = {d: said for d, said in zip(digests, replies, strict=True) if d not in self._found}
        covered = {d: said for d, said in new.items() if self.memory(said).covers(said)}
        self._found.update(zip(covered, self._check(list(covered.values())), strict=True))
        return [self._found.get(digest, FOREIGN) for digest in digests]

    def embed(self, wanted: Iterable[tuple[Memory, Iterable[str]]]) -> None:
        """Give each memory the vectors of some texts, in one batch."""
        lacking = [(m, text) for m, texts in wanted for text in texts if text not in m.vectors]
        vectors = self.models.embed(text for _, text in lacking)
        for memory, text in lacking:
            memory.vectors[text] = vectors[text]

    def _check(self, replies: Sequence[Said]) -> list[Suspicion]:
        readings = [(memory := self.memory(said), memory.read(said)) for said in replies]
        needed = dict.fromkeys(memory for memory, reading in readings if reading.topics)
        self.embed([*((m, m.topics) for m in needed), *((m, r.topics) for m, r in readings)])
        work = [list(memory.comparisons(reading)) for memory, reading in readings]
        first = {at: [p for c in each if (p := c.first_pair())] for at, each in enumerate(work)}
        answers, readable = self._infer(first)
        second = {
            at: [pair for c in work[at] for pair in c.second_pairs(answers).values()]
            for at in readable
        }
        more, readable = self._infer(second)
        answers |= more
        return [
            _finding(each, answers) if at in readable else Suspicion()
            for at, each in enumerate(work)
        ]

    def _infer(self, pairs: Mapping[int, Sequence[Passage]]) -> tuple[Answers, set[int]]:
        """The answers, and the replies of which no pair was too long for the model."""
        answers = self.models.infer(pair for each in pairs.values() for pair in each)
        return answers, {at for at, each in pairs.items() if all(p in answers for p in each)}


def _finding(comparisons: Iterable[NliTest], answers: Answers) -> Suspicion:
    conflicts = [conflict for each in comparisons for conflict in each.conflicts(answers)]
    conflicts.sort(key=lambda conflict: -conflict.probability)
    marked = tuple(conflict for conflict in conflicts if conflict.probability > THRESHOLD)
    return Suspicion(conflicts[0].probability if conflicts else 0.0, marked)
