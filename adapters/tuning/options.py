"""The options that FT and MIDI-Tuning add to `harness train`."""

from typing import Literal

from pydantic import Field

from harness.options import Settings


class LoraOptions(Settings):
    """Method (default: the paper's)"""

    rank: int | None = Field(None, ge=1, description="The rank of each LoRA.")
    alpha: int | None = Field(None, ge=1, description="LoRA's scale is alpha over the rank.")
    max_rounds: int | None = Field(
        None, ge=1, description="Train on the last N rounds of a longer dialogue."
    )
    beta: float | None = Field(None, ge=0, description="MIDI: the weight of the user's loss.")
    user_values: Literal["shared", "frozen"] | None = Field(
        None,
        description="MIDI: whether user tokens share the agent's value LoRA, as in the paper, or "
        "get the frozen projection, as in its code.",
    )
