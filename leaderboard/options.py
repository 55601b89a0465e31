"""The options of `harness leaderboard`."""

from pydantic import Field

from harness.comparison.options import Variations
from harness.options import Names, Settings


class BoardOptions(Settings):
    """Content"""

    title: str = Field("Staying in character", min_length=1, description="The page's heading.")
    columns: Names | None = Field(
        None, min_length=1, description="The metrics to show, in order, as in f1,ppl. Default: all."
    )
    reported: bool = Field(False, description="Show the papers' figures too, marked as reported.")
    transcripts: int | None = Field(
        None,
        ge=0,
        description="Most dialogues to show for a table. Default: 100 of public data, 0 of yours.",
    )
    vary: Variations | None = Field(
        None, description="Rank runs together although these differ: instructions, judge, or both."
    )

    @property
    def varied(self) -> tuple[str, ...]:
        return self.vary or ()
