"""Which architectures give the right numbers on a prefix tree, and where their text tower is."""

from typing import Any

from torch import Tensor, tanh
from transformers import PreTrainedModel

ATTENTION_ONLY = frozenset(
    {
        "cohere", "gemma", "gemma2", "gemma3_text", "gemma4_text", "gemma4_unified_text", "gpt2",
        "gpt_neox", "gpt_oss", "granite", "llama", "llama4_text", "ministral", "ministral3",
        "mistral", "mixtral", "olmo2", "olmo3", "opt", "phi", "phi3", "qwen2", "qwen3",
        "qwen3_moe", "qwen3_vl_moe_text", "qwen3_vl_text", "smollm3", "starcoder2",
    }
)  # fmt: skip
HYBRIDS = frozenset({"lfm2", "lfm2_moe", "lfm3", "qwen3_5_moe_text", "qwen3_5_text", "qwen3_next"})
"""Some of their layers carry a recurrent state in place of keys and values."""
TREE_ARCHITECTURES = ATTENTION_ONLY | HYBRIDS
"""Each is tested against a plain forward pass. A model that is not listed takes the plain path:
ALiBi or an unknown recurrent layer would give wrong numbers here, not an error."""
WRAPPERS = frozenset(
    {
        "gemma3", "gemma4", "gemma4_unified", "lfm2_vl", "llama4", "mistral3", "qwen3_5",
        "qwen3_5_moe", "qwen3_vl", "qwen3_vl_moe",
    }
)  # fmt: skip
"""Multimodal models that hand text to their text tower unchanged."""


def text_architecture(config: Any) -> str:
    """Return the model type that decides how text is computed."""
    return str((config.get_text_config() if config.model_type in WRAPPERS else config).model_type)


def takes_tree(model: PreTrainedModel) -> bool:
    """Whether the model gives the right numbers on a prefix tree."""
    config = model.config.get_text_config()
    return (
        type(model).__module__.startswith("transformers.models.")
        and text_architecture(model.config) in TREE_ARCHITECTURES
        and getattr(config, "use_bidirectional_attention", None) in (None, False, "vision")
        and not getattr(config, "reorder_and_upcast_attn", False)
    )


def text_tower(model: PreTrainedModel) -> tuple[str, PreTrainedModel]:
    """Return the innermost model that turns token ids into hidden states, after its name."""
    embeddings = model.get_input_embeddings()
    return [
        (name, module)
        for name, module in model.named_modules()
        if isinstance(module, PreTrainedModel) and embeddings in module.modules()
    ][-1]


def rescale(logits: Tensor, config: Any) -> Tensor:
    """Apply what the listed architectures do to logits after the head."""
    cap = getattr(config.get_text_config(), "final_logit_softcapping", None)
    if config.model_type == "cohere":
        logits = logits * config.logit_scale
    elif config.model_type == "granite":
        logits = logits / config.logits_scaling
    elif cap and config.model_type != "gemma3":  # that wrapper ignores its tower's cap
        logits = tanh(logits / cap) * cap
    return logits
