"""Values with their intervals, as results store them."""

from pydantic import Field

from harness.util.record import Record


class Estimate(Record):
    """A value with its 95% interval over dialogues. One dialogue gives no interval."""

    value: float | None
    """None when no turn was scored."""
    low: float | None = None
    high: float | None = None


class InRounds(Record):
    """The place of a figure on a curve: one round, or a bin of them."""

    round: int
    last: int | None = Field(default=None, exclude_if=lambda last: last is None)
    """In a bin of several rounds, the last. `round` is then the first."""

    @property
    def span(self) -> range:
        return range(self.round, (self.last or self.round) + 1)


class RoundEstimate(InRounds, Estimate):
    turns: int


class Summary(Estimate):
    turns: int
    """How many turns the value rests on."""
    by_round: list[RoundEstimate] = Field(default_factory=list)
    rounds: list[RoundEstimate] = Field(default_factory=list, exclude_if=lambda bins: not bins)
    """For a run too long to tabulate round by round, the curve in bins that span it."""
    drift: Estimate | None = None
    """The slope per round within dialogues; on a log scale, that of the value's logarithm."""
