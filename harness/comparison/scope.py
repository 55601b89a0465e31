"""Whether two runs may be compared, and on which dialogues."""

from collections.abc import Container
from typing import NamedTuple, Self

from harness.comparison.series import served_names
from harness.errors import InputError
from harness.store.manifest import Manifest
from harness.store.reader import Run
from harness.util.record import Record

_JUDGE_FIELDS = ("model", "setup", "read")


class Scope(Record):
    """What a run was measured on."""

    task: str
    available: int
    """Dialogues in the data, before any limit."""
    dialogues: list[str]
    """The hash of each dialogue in use, in order."""
    instructions: list[str]
    simulator: str | None = None
    """The simulated user's signature, in a simulated run."""

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls(
            task=manifest.run.task,
            available=manifest.data.available,
            dialogues=list(manifest.data.dialogues.values()),
            instructions=list(manifest.data.instructions.values()),
            simulator=simulator.signature if (simulator := manifest.run.simulator) else None,
        )


class Scoring(NamedTuple):
    """How a metric was scored."""

    signature: str
    served: list[str]
    """The names that an API gave for the scorer. An alias can lead to another model over time."""

    @classmethod
    def of(cls, run: Run, metric: str) -> Self:
        return cls(run.results.metrics[metric].signature, served_names(run, metric))

    @property
    def variant(self) -> set[str]:
        """The signature's fields, without those that describe the judge if it has a rubric."""
        fields = [(field.partition(":")[0], field) for field in self.signature.split("|")]
        judged = "rubric" in dict(fields)
        return {field for key, field in fields if not (judged and key in _JUDGE_FIELDS)}


def overlap(first: Scope, second: Scope, vary_instructions: bool) -> tuple[int, list[str]]:
    """How many leading dialogues the runs share, and notes on the differences that are allowed.

    Runs on different data, users or instructions are refused, with the difference named.
    """
    sizes = len(first.dialogues), len(second.dialogues)
    count, notes = min(sizes), []
    if changed := _changed(first.dialogues, second.dialogues):
        tasks = f"{first.task} and {second.task}; " if first.task != second.task else ""
        raise InputError(f"The runs are on different data: {tasks}{changed}.")
    if first.simulator != second.simulator:
        ours, theirs = (scope.simulator or "the recorded ones" for scope in (first, second))
        raise InputError(f"The runs talked with different users: {ours} and {theirs}.")
    if sizes[0] != sizes[1]:
        # A --limit keeps the data's size. Without this, deleting hard dialogues could pass a check.
        if first.available != second.available:
            raise InputError(
                f"The runs are on different data: one set has {first.available:,} dialogues and "
                f"the other {second.available:,}."
            )
        notes.append(
            f"The runs have {sizes[0]:,} and {sizes[1]:,} dialogues, "
            f"and are compared on the {count:,} that they share."
        )
    if changed := _changed(first.instructions, second.instructions):
        if not vary_instructions:
            raise InputError(
                f"The runs have different instructions: {changed}. "
                "If that is the change under test, pass --vary instructions."
            )
        notes.append(f"The instructions vary: {changed}.")
    return count, notes


def require_same_scoring(
    metric: str, first: Scoring, second: Scoring, varied: Container[str]
) -> list[str]:
    """Refuses scores that were not made alike. Returns notes on what was let through."""
    advice = "Score both alike, or leave it out with --metrics."
    if first.variant != second.variant:
        raise InputError(
            f"The runs have different signatures for {metric}: {first.signature} and "
            f"{second.signature}. {advice}"
        )
    if first.signature != second.signature:
        judges = f"the signatures for {metric} are {first.signature} and {second.signature}"
    elif first.served and second.served and first.served != second.served:
        ours, theirs = (", ".join(scoring.served) for scoring in (first, second))
        judges = f"the server named the model behind {metric} {ours} and then {theirs}"
    elif first.served != second.served:
        return [f"Only one side records which model the server used for {metric}."]
    else:
        return []
    if "judge" not in varied:
        raise InputError(
            f"The runs have different judges: {judges}. {advice} "
            "To compare them all the same, pass --vary judge."
        )
    return [f"The judges vary: {judges}."]


def _changed(first: list[str], second: list[str]) -> str | None:
    same = [ours == theirs for ours, theirs in zip(first, second, strict=False)]
    if all(same):
        return None
    return (
        f"{same.count(False):,} of {len(same):,} dialogues differ, "
        f"starting with number {same.index(False) + 1}"
    )
