"""Hooks that spare an encoder the work on which its classification does not depend."""

from typing import Any

from torch import Tensor

_READ_THE_FIRST_TOKEN = ("bert", "roberta", "xlm-roberta", "electra", "deberta-v2")


def add_shortcuts(model: Any) -> None:
    """Add the hooks that suit the model. The logits and their gradients stay as they were."""
    if model.config.model_type not in _READ_THE_FIRST_TOKEN:
        return
    layers = model.base_model.encoder.layer
    if len(layers) > 1:  # DeBERTa's first layer may feed a convolution
        layers[-1].attention.output.register_forward_pre_hook(_first_token_only)
    if model.config.model_type == "deberta-v2" and model.base_model.encoder.relative_attention:
        for layer in layers:
            layer.attention.self.register_forward_pre_hook(_near_offsets_only, with_kwargs=True)


def _first_token_only(_: Any, states: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Keep the token that the head reads. After the last attention, no other affects it."""
    return tuple(state[:, :1] for state in states)


def _near_offsets_only(attention: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    """Keep those of DeBERTa's 512 offsets that can occur: 25 tokens have only 49."""
    table = keywords["rel_embeddings"]
    middle = len(table) // 2
    attention.pos_ebd_size = reach = min(arguments[0].shape[1], middle)
    return arguments, keywords | {"rel_embeddings": table[middle - reach : middle + reach]}
