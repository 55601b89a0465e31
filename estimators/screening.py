"""Labels pairs in half precision where that is faster, and in full wherever it could matter."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from harness.classifier import Passage, Probabilities, likeliest

from .lazy import LazyClassifier, scorer_dtype
from .scorer import answer

if TYPE_CHECKING:
    from .predictor import Predictor

_SAFE_LEAD = 0.2
"""On 5,000 pairs, bfloat16 moved no probability of the default NLI model by over 0.06."""
_WORTH_A_COPY = 100
"""So many pairs take about as long as loading the model once more."""


class Screener:
    """Gives the likeliest label of a float32 model, mostly from a bfloat16 copy of it."""

    def __init__(self, model: LazyClassifier, tested: bool) -> None:
        """Only a model that was `tested` in half precision gets a copy."""
        self.model, self.tested, self._pairs = model, tested, 0

    def label(self, pairs: Iterable[Passage]) -> dict[Passage, str]:
        """Each pair's label. A pair that is too long for the model is missing."""
        pairs = list(dict.fromkeys(pairs))
        self._pairs += len(pairs)
        rough = self.tested and self._pairs > _WORTH_A_COPY and self._rough
        screened = zip(pairs, rough.predict(pairs), strict=True) if rough else ()
        found = {pair: scores for pair, scores in screened if scores and _is_clear(scores)}
        found |= answer(self.model, (pair for pair in pairs if pair not in found))
        return {pair: likeliest(scores) for pair, scores in found.items()}

    @cached_property
    def _rough(self) -> Predictor | None:
        import torch

        from harness.local.device import choose_device

        options = self.model.options
        on_cpu = choose_device(options.device).type == "cpu"
        faster = on_cpu and torch.cpu.get_capabilities().get("avx512_bf16")
        return (
            self.model.load("bfloat16") if faster and scorer_dtype(options) == "float32" else None
        )


def _is_clear(scores: Probabilities) -> bool:
    *_, second, first = sorted(scores.values())
    return first - second > _SAFE_LEAD
