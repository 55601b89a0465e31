"""Models whose files are fetched and fingerprinted at once, and that load when first used.

A run therefore stops early for a model that cannot be had, and the tested model has the memory to
itself while it works.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from harness.classifier import Passage, Probabilities
from harness.hashing import fingerprint_files
from harness.options import ModelOptions, ScoringOptions

from .options import ScorerOptions

if TYPE_CHECKING:
    from harness.local.files import ModelFiles

    from .predictor import Predictor

_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json")


class LazyClassifier:
    """A classifier that needs neither torch nor memory until it first predicts."""

    def __init__(
        self, files: ModelFiles, options: ScoringOptions, labels: Sequence[str] | None = None
    ) -> None:
        """`labels` renames the model's own, in their order."""
        self.files, self.options, self.labels = files, options, labels
        self.name, self.fingerprint = files.name, fingerprint_model(files)
        self.signature = f"weights:{self.fingerprint}|dtype:{scorer_dtype(options)}"
        if options.device not in (None, "cpu"):
            from harness.local.device import choose_device

            choose_device(options.device)

    def load(self, dtype: str | None = None) -> Predictor:
        """A copy of the model, which is freed when the caller drops it."""
        from .predictor import Predictor

        return Predictor(self.files, self.options, self.labels, dtype)

    def predict(self, passages: Sequence[Passage]) -> list[Probabilities | None]:
        return self._loaded.predict(passages) if passages else []

    @cached_property
    def _loaded(self) -> Predictor:
        return self.load()


def scorer_dtype(options: ScoringOptions) -> str:
    # In a run, --dtype is the tested model's, and must not make its scores incomparable.
    shared = None if isinstance(options, ModelOptions) else options.dtype
    return ScorerOptions.of(options).scorer_dtype or shared or "float32"


def fingerprint_model(files: ModelFiles) -> str:
    described = [path for name in _DESCRIPTIONS if (path := files.find(name))]
    return fingerprint_files([*files.weights, *described])
