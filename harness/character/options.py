"""What `harness audit` takes besides the character and the bot."""

from pathlib import Path

from pydantic import Field

from harness.character.task import PLAYER_ROUNDS, SCRIPT_ROUNDS
from harness.options import (
    ApiOptions,
    DecodingOptions,
    ModelOptions,
    OutputOptions,
    ScoringOptions,
    SimulationOptions,
)

MAX_ROUNDS = 100
"""The length of the longest built-in script."""


class ConversationOptions(SimulationOptions):
    """Conversations"""

    user: str | None = Field(None, description="A model that also plays users, one for each aim.")
    rounds: int | None = Field(  # type: ignore[assignment]
        None,
        ge=1,
        le=MAX_ROUNDS,
        description=f"Most rounds in a built-in script (default: {SCRIPT_ROUNDS}), and a "
        f"player's rounds (default: {PLAYER_ROUNDS}).",
    )
    logs: Path | None = Field(None, description="Recorded conversations, in place of a live bot.")
    instructions: Path | None = Field(
        None, description="Another sheet to tell the bot. The character file stays the standard."
    )
    limit: int | None = Field(None, ge=1, description="Use only the first N conversations.")


class _JudgeOptions(ScoringOptions):
    """Scoring"""

    judge: str | None = Field(None, description="The model that checks what no pattern can.")


class AuditOptions(
    OutputOptions, ApiOptions, DecodingOptions, ModelOptions, _JudgeOptions, ConversationOptions
):
    """What `audit` takes."""
