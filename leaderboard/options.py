"""The options of `harness leaderboard`."""

from typing import Literal

from pydantic import Field

from harness.options import Settings


class BoardOptions(Settings):
    """Content"""

    title: str = Field("Staying in character", min_length=1, description="The page's heading.")
    reported: bool = Field(False, description="Show the papers' figures too, marked as reported.")
    transcripts: int | None = Field(
        None,
        ge=0,
        description="Most dialogues to show for a table. Default: 100 of public data, 0 of yours.",
    )
    vary: Literal["judge"] | None = Field(
        None, description="Rank runs together although their judges differ."
    )
