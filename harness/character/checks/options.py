"""The options of the checks."""

from pydantic import Field

from harness.options import Settings


class ReviewOptions(Settings):
    """Scoring"""

    judge_window: int | None = Field(
        None,
        ge=500,
        description="Characters of conversation that a judge checks at once. "
        "Default: 48,000, or 12,000 for a local judge.",
    )


class ProbeOptions(Settings):
    """Scoring"""

    probe_every: int | None = Field(
        None,
        ge=1,
        description="Rounds between recall's probes. Default: 5, or 10 in recorded dialogues.",
    )
