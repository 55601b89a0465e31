"""`results.json`: a run's figures, and the counts that they rest on."""

from pydantic import Field, JsonValue, computed_field

from harness.metric.violation import RuleLimit
from harness.provider import Usage
from harness.stats.estimate import Summary
from harness.task import Origin
from harness.util.display import Displayed
from harness.util.record import Record

MIN_COVERAGE = 0.95
"""A metric that scored a smaller share of its turns makes the run incomplete."""


class MetricResult(Summary):
    signature: str
    unscored: int = 0
    parts: dict[str, Summary] = Field(default_factory=dict)
    details: dict[str, JsonValue] = Field(default_factory=dict)
    options: dict[str, JsonValue] | None = None
    """The scoring options that were set when it was measured, such as `judge` and `rubric`."""
    rules: dict[str, RuleLimit] = Field(default_factory=dict)
    qualifier: str = ""
    notes: list[str] = Field(default_factory=list)
    priority: int | None = None
    applies: bool = True

    @computed_field  # type: ignore[prop-decorator]
    @property
    def coverage(self) -> float:
        return self.turns / (self.turns + self.unscored) if self.turns else float(not self.applies)


class ReplacedResult(MetricResult):
    """A metric's result from before it was scored again under another signature."""

    metric: str
    usage: Usage | None = None


class Results(Record, Displayed):
    task: str
    model: str
    dialogues: int
    turns: int
    origin: Origin
    truncated: int
    """Turns whose history lost its oldest part to fit the model's window."""
    cut_short: int
    """Replies that ran into the token limit."""
    complete: bool
    """False if some metric's coverage is under `MIN_COVERAGE`."""
    metrics: dict[str, MetricResult]
    unanswered: int = 0
    """Turns for which a remote model or a simulation gave no reply."""
    user: str | None = None
    """In a simulated run, the model that played the user."""
    incomplete_dialogues: int = 0
    """Those with an unanswered turn. In a simulated run, that is where they ended."""
    usage: dict[str, Usage] = Field(default_factory=dict)
    """Of remote models: `model` is the one under test; then `simulator`, and scorers by metric."""
    skipped: int = 0
    """Records of a log that were left out, because the agent never replies in them."""
    clusters: int | None = None
    """How many independent units the intervals rest on: copies and groups each count once."""
    instructions: int | None = None
    """How many different instructions the dialogues have."""
    replaced: list[ReplacedResult] = Field(default_factory=list)
    """Results of an earlier judge, rubric or scorer. Their verdicts are still in the samples."""

    @property
    def interval_notes(self) -> list[str]:
        """What a reader has to know of the dialogues in order to read the intervals rightly."""
        notes, clusters = [], self.clusters or self.dialogues
        if clusters < self.dialogues:
            notes.append(
                f"The {self.dialogues:,} dialogues count as {clusters:,} for the intervals, "
                "because copies, and dialogues of one group, are not independent."
            )
        if self.instructions == 1 and clusters > 1:
            notes.append(
                "All dialogues have one instruction, so the intervals are for this character only."
            )
        elif self.instructions and 2 * self.instructions <= clusters:
            notes.append(
                f"The dialogues share {self.instructions:,} instructions, so the intervals are for "
                "these characters only. To cover others, name each dialogue's character as its "
                "`group`."
            )
        return notes
