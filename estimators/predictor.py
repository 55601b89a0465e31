"""The batched predictor behind every classifier."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForSequenceClassification

from harness.classifier import Passage, Probabilities
from harness.errors import RunError
from harness.local.batching import batches_by_length
from harness.local.device import choose_device
from harness.local.files import ModelFiles
from harness.local.loading import Loader
from harness.local.packing import pack_weights
from harness.options import ScoringOptions

from .encoding import PassageEncoder, Row
from .lazy import scorer_dtype
from .shortcuts import add_shortcuts

_CPU_BATCH_TOKENS = 1024  # more would fall out of the cache
_GPU_BATCH_TOKENS = 8192
_MOST_PADDING = 0.05  # of the budget: about what one more pass costs
_REMEMBERED = 8192


class BatchedEncoder(ABC):
    """A loaded encoder that runs its inputs in batches of similar length."""

    def __init__(
        self, files: ModelFiles, options: ScoringOptions, auto: Any, dtype: str | None = None
    ) -> None:
        """Load the model with `auto`, a transformers class. `dtype` overrides the options'."""
        self.name, self.device = files.name, choose_device(options.device)
        loader = Loader(files, trust_remote_code=False)
        tokenizer = loader.tokenizer()
        self.model = loader.model(auto, getattr(torch, dtype or scorer_dtype(options)), self.device)
        self.encoder = PassageEncoder(tokenizer, self.model)
        pack_weights(self.model.base_model)

    @abstractmethod
    def _forward(self, rows: Sequence[Row]) -> torch.Tensor: ...

    @torch.inference_mode()
    def _run(self, rows: Sequence[Row]) -> list[NDArray[np.float32]]:
        """The output for each row."""
        budget = _CPU_BATCH_TOKENS if self.device.type == "cpu" else _GPU_BATCH_TOKENS
        lengths = [len(row["input_ids"]) for row in rows]
        batches = list(batches_by_length(lengths, budget, _MOST_PADDING * budget))
        # Nothing is read back before the last batch is queued, so that a GPU is never idle.
        outputs = [self._forward([rows[index] for index in batch]) for batch in batches]
        found: dict[int, NDArray[np.float32]] = {}
        for batch, output in zip(batches, outputs, strict=True):
            if not output.isfinite().all():
                raise RunError(
                    f"{self.name} gave a score that is not a number. "
                    "If it overflowed in half precision, try --scorer-dtype float32."
                )
            found.update(zip(batch, output.cpu().numpy(), strict=True))
        return [found[index] for index in range(len(rows))]


class Predictor(BatchedEncoder):
    """A classifier that remembers its latest passages, so as not to compute one twice."""

    def __init__(
        self,
        files: ModelFiles,
        options: ScoringOptions,
        labels: Sequence[str] | None = None,
        dtype: str | None = None,
    ) -> None:
        """Load the model. `labels` renames its own, in their order."""
        super().__init__(files, options, AutoModelForSequenceClassification, dtype)
        self.labels = labels or [label for _, label in sorted(self.model.config.id2label.items())]
        self._known: dict[Passage, Probabilities | None] = {}
        add_shortcuts(self.model)

    def predict(self, passages: Sequence[Passage]) -> list[Probabilities | None]:
        new = [passage for passage in dict.fromkeys(passages) if passage not in self._known]
        rows = {p: row for p, row in zip(new, self.encoder.encode(new), strict=True) if row}
        outputs = self._run(list(rows.values()))
        self._known |= dict.fromkeys(new)
        for passage, output in zip(rows, outputs, strict=True):
            self._known[passage] = dict(zip(self.labels, output.tolist(), strict=True))
        found = [self._known[passage] for passage in passages]
        for oldest in list(islice(self._known, max(0, len(self._known) - _REMEMBERED))):
            del self._known[oldest]
        return found

    def _forward(self, rows: Sequence[Row]) -> torch.Tensor:
        logits: torch.Tensor = self.model(**self.encoder.pad(rows).to(self.device)).logits
        return logits.float().softmax(dim=-1)
