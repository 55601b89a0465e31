"""The contract for tasks: where dialogues come from, and how they are evaluated by default."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Protocol

from harness.dialogue import Dialogue, Round
from harness.hashing import fingerprint
from harness.options import DataOptions, Decoding

Split = Literal["train", "valid", "test"]
Origin = Literal["official", "unverified", "unofficial", "sample", "custom"]

ORIGINS: dict[Origin, str] = {
    "official": "from the official set",
    "unverified": "the size of the official set, but there is no known fingerprint to check it by",
    "unofficial": "not the official set, so not comparable with published figures",
    "sample": "the bundled, model-written sample, for trying things out",
    "custom": "your own dialogues",
}


@dataclass(frozen=True)
class Dataset:
    """All the dialogues of one split, of which a run may use the first `limit`."""

    everything: tuple[Dialogue, ...]
    origin: Origin
    files: tuple[str, ...] = ()
    limit: int | None = None
    skipped: int = 0
    """How many records were left out, because the agent has no turn in them."""

    @property
    def dialogues(self) -> tuple[Dialogue, ...]:
        return self.everything[: self.limit]

    def simulated(self, rounds: int) -> Dataset:
        """These dialogues, each to be held anew with a simulated user."""
        return replace(self, everything=tuple(d.simulated(rounds) for d in self.everything))

    def logged(self) -> Dataset:
        """These dialogues as logs, whose own replies are to be scored."""
        answered = [d for d in self.everything if any(t.speaker == "agent" for t in d.turns)]
        logs = tuple(replace(d, logged=True, open_ended=False, candidates=()) for d in answered)
        skipped = self.skipped + len(self.everything) - len(logs)
        return replace(self, everything=logs, skipped=skipped)

    @cached_property
    def rounds(self) -> tuple[Round, ...]:
        return tuple(round_ for each in self.dialogues for round_ in each.evaluated_rounds())

    @cached_property
    def extra_fields(self) -> set[str]:
        """The names of the records' own fields, which only some dialogues may have."""
        return {name for dialogue in self.everything for name in dialogue.extras}

    @cached_property
    def dialogue_hashes(self) -> dict[str, str]:
        """A hash of each dialogue's content, apart from its instruction's wording, by id."""
        return {
            d.id: fingerprint([d.recorded, d.candidates, d.open_ended, vars(d.brief)])
            for d in self.dialogues
        }

    @cached_property
    def instruction_hashes(self) -> dict[str, str]:
        return {d.id: fingerprint(d.instruction) for d in self.dialogues}


class Task(Protocol):
    """A source of dialogues, as registered under the `harness.tasks` entry points.

    It may also have `options`, a `Settings` class with options of its own. For simulations it may
    have `user_template`, the path of the user's instruction, and `secret_fields`, the names of the
    brief's fields that the user is never told. With `audits`, a run has the task's own metrics
    alone, whatever its judge or user, and an API model is probed by default. `judged` names the
    metrics that a judge for a stored run measures anew. `report(run)` is called whenever a run's
    results have been written.
    """

    @property
    def summary(self) -> str:
        """One line for `harness list`."""

    @property
    def family(self) -> str:
        """The data set's name. Tasks of one family share their training data."""

    @property
    def metrics(self) -> tuple[str, ...]:
        """The default metrics. A run leaves out those that its model or data cannot give."""

    @property
    def decoding(self) -> Decoding:
        """The default decoding."""

    @property
    def rubric(self) -> Path:
        """The template with which a judge is asked to rate a reply."""

    def load(self, options: DataOptions, split: Split = "test") -> Dataset: ...
