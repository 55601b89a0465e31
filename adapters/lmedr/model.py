"""transformers' BART, with LMEDR's memories and heads under the names that its authors gave."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import BartForConditionalGeneration
from transformers.models.bart.modeling_bart import BartClassificationHead

MEMORY_ROWS = 10


class Lmedr(BartForConditionalGeneration):
    """BART with an entailment memory, `memory1`, and a discourse memory, `memory2`."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        width = config.d_model

        def head(outputs: int) -> BartClassificationHead:
            return BartClassificationHead(width, width, outputs, config.classifier_dropout)

        self.memory1 = nn.Parameter(torch.randn(MEMORY_ROWS, width))
        self.memory2 = nn.Parameter(torch.randn(MEMORY_ROWS, width))
        self.latent_head_m1, self.latent_head_m2 = head(MEMORY_ROWS), head(MEMORY_ROWS)
        self.classification_head = head(1)
        self.bow_head = nn.Linear(width, config.vocab_size)
        self.post_init()  # type: ignore[no-untyped-call]

    def read_entailment(self, first_states: Tensor, frozen: bool = True) -> Tensor:
        memory = self.memory1.detach() if frozen else self.memory1
        weights: Tensor = self.latent_head_m1(first_states).softmax(-1)
        return weights @ memory

    def read_discourse(self, first_states: Tensor) -> Tensor:
        weights: Tensor = self.latent_head_m2(first_states).softmax(-1)
        return weights @ self.memory2

    def overlap(self) -> Tensor:
        """Return the orthogonality loss, which is zero if the memories' rows are orthogonal."""
        unit = nn.functional.normalize
        norm: Tensor = torch.linalg.matrix_norm(unit(self.memory1.detach()) @ unit(self.memory2).T)
        return norm

    def embed(self, batches: Sequence[Tensor]) -> list[Tensor]:
        """Embed all batches in one look-up, as each one's gradient is the vocabulary's size."""
        flat = self.get_input_embeddings()(torch.cat([ids.flatten() for ids in batches]))
        parts = flat.split([ids.numel() for ids in batches])
        return [part.unflatten(0, ids.shape) for part, ids in zip(parts, batches, strict=True)]

    def with_read(self, embedded: Tensor, ids: Tensor, read: Tensor) -> Tensor:
        """Add each row's read to its start token, which is nowhere else in a reply."""
        start: Any = self.config.decoder_start_token_id
        return embedded + ids.eq(start)[..., None] * read[:, None]

    def forward(
        self,
        decoder_input_ids: Tensor,
        read: Tensor,
        encoder_outputs: Any,
        attention_mask: Tensor | None = None,
        **more: Any,
    ) -> Any:
        """BART's own pass, whole or cached, over an encoded dialogue and the memories' read."""
        [embedded] = self.embed([decoder_input_ids])
        more["decoder_inputs_embeds"] = self.with_read(embedded, decoder_input_ids, read)
        return super().forward(
            attention_mask=attention_mask, encoder_outputs=encoder_outputs, **more
        )

    def _reorder_cache(self, cache: Any, beams: Tensor) -> Any:
        """Beam search's hook. A dialogue's beams have equal cross-attention keys, which stay."""
        cache.self_attention_cache.reorder_cache(beams)
        return cache
