"""LoRA on a local model: plain fine-tuning (FT), MIDI-Tuning, and adapters made elsewhere."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from harness.data.files import is_on_disk
from harness.options import Settings
from harness.provider import Backend, Job, ModelSpec, Provider

PEFT_CONFIG = "adapter_config.json"
SEEN = "dialogues.txt"
"""In a checkpoint, the hash of each dialogue that it was trained on."""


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


def _claims(name: str) -> bool:
    if not is_on_disk(name):
        return name.startswith(("ft-", "midi-"))
    folder = Path(name).expanduser()
    # A checkpoint that has lost a file is still ours, so that its error can say so.
    marks = (PEFT_CONFIG, f"agent/{PEFT_CONFIG}", SEEN, ".training")
    is_whole_model = (folder / "config.json").exists() and not (folder / PEFT_CONFIG).exists()
    return not is_whole_model and any((folder / mark).exists() for mark in marks)


def _open(spec: ModelSpec, job: Job) -> Provider:
    from .named import open_tuned

    return open_tuned(spec, job)


BACKEND = Backend(
    names={
        "ft-BASE": "BASE after plain LoRA fine-tuning on the task's data (see: harness train)",
        "midi-BASE": "BASE after MIDI-Tuning on the task's data (see: harness train)",
        "ADAPTER": "A folder that `harness train` wrote, or any peft LoRA folder",
    },
    claims=_claims,
    open=_open,
    local=True,
    training_options=LoraOptions,
)
