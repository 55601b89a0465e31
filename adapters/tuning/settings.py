"""The paper's settings, and the architectures that each method serves."""

import logging
from typing import Any, Literal

from harness.errors import InputError
from harness.options import Settings
from harness.training.schedule import Schedule

from ..engine.architectures import ATTENTION_ONLY, TREE_ARCHITECTURES, text_architecture

log = logging.getLogger(__name__)

Method = Literal["ft", "midi"]

SCHEDULE = Schedule(learning_rate=2e-5, batch_size=16, epochs=3, warmup=0.03, decay="cosine")
WINDOW = 2048
MIDI_ONLY = frozenset({"beta", "user_values"})

ARCHITECTURES: dict[Method, frozenset[str]] = {
    "ft": TREE_ARCHITECTURES,
    # A recurrent state cannot hide the instruction from the user's tokens. The other three fuse
    # the query, key and value projections, so the query has no LoRA of its own.
    "midi": ATTENTION_ONLY - {"gpt2", "gpt_neox", "phi3"},
}


class Tuning(Settings):
    rank: int = 8
    alpha: int = 16
    dropout: float = 0.05
    max_rounds: int = 10
    beta: float = 1.0
    user_values: Literal["shared", "frozen"] = "shared"

    @classmethod
    def chosen(cls, method: Method, options: Settings) -> Tuning:
        """Read the options. FT leaves MIDI's aside, so that one `[train]` table serves both."""
        given = cls.given_in(options)
        if method == "ft" and (unused := sorted(given.keys() & MIDI_ONLY)):
            log.info("FT has no use for %s.", " or ".join(unused))
            given = {name: value for name, value in given.items() if name not in MIDI_ONLY}
        return cls(**given)


def require_architecture(method: Method, name: str, config: Any) -> None:
    if text_architecture(config) not in ARCHITECTURES[method]:
        raise InputError(
            f"{method.upper()} cannot tune {name}: its architecture is {config.model_type}. "
            f"It serves: {', '.join(sorted(ARCHITECTURES[method]))}."
        )
