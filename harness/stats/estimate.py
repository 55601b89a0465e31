"""Values with their intervals, as results store them."""

from pydantic import Field

from harness.util.record import Record


class Estimate(Record):
    """A value with its 95% interval over dialogues. One dialogue gives no interval."""

    value: float | None
    """None when no turn was scored."""
    low: float | None = None
    high: float | None = None


class RoundEstimate(Estimate):
    round: int
    turns: int


class Summary(Estimate):
    turns: int
    """How many turns the value rests on."""
    by_round: list[RoundEstimate] = Field(default_factory=list)
    drift: Estimate | None = None
    """The slope per round within dialogues; on a log scale, that of the value's logarithm."""
