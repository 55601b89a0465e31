"""The batched predictor behind every classifier."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForSequenceClassification

from harness.classifier import Passage, Probabilities
from harness.errors import RunError
from harness.hashing import fingerprint_files
from harness.local.batching import batches_by_length
from harness.local.device import choose_device
from harness.local.files import ModelFiles
from harness.local.loading import Loader
from harness.local.packing import pack_weights
from harness.options import ModelOptions, ScoringOptions

from .encoding import PassageEncoder, Row
from .options import ScorerOptions
from .shortcuts import add_shortcuts

_CPU_BATCH_TOKENS = 1024  # more would fall out of the cache
_GPU_BATCH_TOKENS = 8192
_MOST_PADDING = 0.05  # of the budget: about what one more pass costs
_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json")


class Predictor:
    """A classifier that batches passages by length, and never computes one twice."""

    def __init__(
        self, files: ModelFiles, options: ScoringOptions, labels: Sequence[str] | None = None
    ) -> None:
        """Load the model. `labels` renames its own, in their order."""
        # In a run, --dtype is the tested model's, and must not make its scores incomparable.
        shared = None if isinstance(options, ModelOptions) else options.dtype
        dtype = ScorerOptions.of(options).scorer_dtype or shared or "float32"
        self.name, self.device = files.name, choose_device(options.device)
        loader = Loader(files, trust_remote_code=False)
        tokenizer = loader.tokenizer()
        model = loader.model(AutoModelForSequenceClassification, getattr(torch, dtype), self.device)
        self.model, self.encoder = model, PassageEncoder(tokenizer, model)
        self.labels = labels or [label for _, label in sorted(model.config.id2label.items())]
        self.signature = f"weights:{fingerprint_model(files)}|dtype:{dtype}"
        self._known: dict[Passage, Probabilities | None] = {}
        add_shortcuts(model)
        pack_weights(model.base_model)

    def predict(self, passages: Sequence[Passage]) -> list[Probabilities | None]:
        new = [passage for passage in dict.fromkeys(passages) if passage not in self._known]
        rows = {p: row for p, row in zip(new, self.encoder.encode(new), strict=True) if row}
        batches = self._batches(rows)
        # Nothing is read back before the last batch is queued, so that a GPU is never idle.
        outputs = [self._forward([rows[passage] for passage in batch]) for batch in batches]
        found: dict[Passage, Probabilities | None] = dict.fromkeys(new)
        for batch, output in zip(batches, outputs, strict=True):
            if not output.isfinite().all():
                raise RunError(
                    f"{self.name} gave a score that is not a number. "
                    "If it overflowed in half precision, try --scorer-dtype float32."
                )
            for passage, values in zip(batch, output.tolist(), strict=True):
                found[passage] = dict(zip(self.labels, values, strict=True))
        self._known |= found
        return [self._known[passage] for passage in passages]

    def _batches(self, rows: dict[Passage, Row]) -> list[list[Passage]]:
        budget = _CPU_BATCH_TOKENS if self.device.type == "cpu" else _GPU_BATCH_TOKENS
        passages, lengths = list(rows), [len(row["input_ids"]) for row in rows.values()]
        batches = batches_by_length(lengths, budget, _MOST_PADDING * budget)
        return [[passages[index] for index in batch] for batch in batches]

    @torch.inference_mode()
    def _forward(self, rows: Sequence[Row]) -> torch.Tensor:
        logits: torch.Tensor = self.model(**self.encoder.pad(rows).to(self.device)).logits
        return logits.float().softmax(dim=-1)


def fingerprint_model(files: ModelFiles) -> str:
    described = [path for name in _DESCRIPTIONS if (path := files.find(name))]
    return fingerprint_files([*files.weights, *described])
