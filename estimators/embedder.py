"""Turns sentences into vectors whose dot product says how near they are in topic."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel

from harness.local.files import ModelFiles
from harness.options import ScoringOptions

from .encoding import Row
from .predictor import BatchedEncoder


class Embedder(BatchedEncoder):
    """A sentence encoder, whose vector is the mean over a text's tokens at unit length."""

    def __init__(self, files: ModelFiles, options: ScoringOptions) -> None:
        super().__init__(files, options, AutoModel)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A row for each text. Callers keep texts to a passage, which the window holds."""
        return np.stack(self._run(self.encoder.encode_start(texts)))

    def _forward(self, rows: Sequence[Row]) -> torch.Tensor:
        inputs = self.encoder.pad(rows).to(self.device)
        states = self.model(**inputs).last_hidden_state.float()
        return torch.nn.functional.normalize((states * inputs["attention_mask"][..., None]).sum(1))
