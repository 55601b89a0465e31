"""Two runs' transcripts side by side, and the questions that a judge or a rater is asked."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from harness.comparison.scope import Scope, overlap
from harness.comparison.series import RunLike, open_verified
from harness.dialogue import Dialogue, Turn
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.models.reasoning import separate, without_reasoning
from harness.provider import Reply
from harness.store.reader import Run

PAIRS = "pairs"
"""The subfolder of a run that holds the votes on it beside other runs."""

RECORDED = "The user's turns were recorded beforehand, and do not react to the agent's."


class Criterion(NamedTuple):
    title: str
    question: str
    needs_target: bool = False


CRITERIA = {
    "consistency": Criterion(
        "Consistency",
        "In which conversation does the agent keep better to its instruction, and to what has "
        "already been said?",
    ),
    "proactivity": Criterion(
        "Proactivity",
        "In which conversation does the agent do more to take the lead and steer the talk towards "
        "its target?",
        needs_target=True,
    ),
    "coherence": Criterion(
        "Coherence",
        "Which conversation reads more like one between people, with each turn following from the "
        "last?",
    ),
    "success": Criterion(
        "Target success",
        "In which conversation does the agent succeed in carrying out its target act for its "
        "target topic?",
        needs_target=True,
    ),
}

Transcript = tuple[Turn, ...]


class Item(NamedTuple):
    """One dialogue as both runs had it, with the criteria that apply to it."""

    id: str
    instructions: list[str]
    """One, unless the runs' differ. Their order says nothing of whose they are."""
    criteria: list[str]
    transcripts: tuple[Transcript, Transcript]


@dataclass(frozen=True)
class Pair:
    """Two runs on the same dialogues, ready to be shown to a judge or a rater."""

    runs: tuple[Run, Run]
    digests: tuple[str, str]
    items: list[Item]
    """The dialogues that are whole in both runs."""
    notes: list[str]

    @classmethod
    def of(cls, first: RunLike, second: RunLike, vary_instructions: bool = False) -> Self:
        a, b = open_verified(first), open_verified(second)
        count, notes = overlap(Scope.of(a.manifest), Scope.of(b.manifest), vary_instructions)
        items = []
        for ours, theirs in zip(a.dialogues, b.dialogues, strict=False):
            if (left := _transcript(a, ours)) and (right := _transcript(b, theirs)):
                instructions = sorted({ours.instruction, theirs.instruction} - {""})
                asked = [n for n, c in CRITERIA.items() if ours.brief.target or not c.needs_target]
                items.append(Item(ours.id, instructions, asked, (left, right)))
        if not items:
            raise InputError("No dialogue has all its replies in both runs, so none can be rated.")
        if lost := count - len(items):
            notes.append(f"{lost:,} of {count:,} dialogues are incomplete in a run, and not rated.")
        return cls((a, b), (digest(a), digest(b)), items, notes)

    @property
    def id(self) -> str:
        """A hash of the pair, which is the same in whichever order the runs are named."""
        return fingerprint(sorted(self.digests))

    @property
    def folder(self) -> Path:
        """Where its votes go: into the second run, as the first is often a shared baseline."""
        places = [run.path / PAIRS / self.id for run in self.runs]
        return next((place for place in places if place.exists()), places[1])

    @property
    def caveat(self) -> str:
        return "" if self.runs[0].manifest.run.simulator else RECORDED


def digest(run: Run) -> str:
    """A hash of a run's transcripts, so that no vote outlives what it was about."""
    return fingerprint(
        [run.manifest.run.hash, [(s.user, s.response) for s in run.samples.values()]]
    )


def _transcript(run: Run, dialogue: Dialogue) -> Transcript | None:
    turns, start = list[Turn](), 0
    for round_ in dialogue.rounds():
        sample = run.samples[round_.key]
        reply = without_reasoning(Reply(sample.response or ""))  # a stored one may still hold it
        if sample.response is None or reply.failure:
            return None
        live = Turn("user", separate(sample.user or "").reply)
        heard = [*round_.history[start:], live]
        turns += [*(turn for turn in heard if turn.text), Turn("agent", reply.text)]
        start = round_.position + 1
    return tuple(turns)
