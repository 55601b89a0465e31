"""The options of `harness leaderboard`."""

from pydantic import Field

from harness.options import Settings


class BoardOptions(Settings):
    """Content"""

    title: str = Field("Staying in character", min_length=1, description="The page's heading.")
    reported: bool = Field(False, description="Show the papers' figures too, marked as reported.")
    transcripts: int = Field(
        100, ge=0, description="Most dialogues to show for a table. 0 publishes no dialogue text."
    )
