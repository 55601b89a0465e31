"""Puts new LoRA adapters on a model, and saves them as peft does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from peft import LoraConfig, get_peft_model
from torch import Tensor

from harness.local.bitsandbytes import import_bitsandbytes

from .dropout import Dropout
from .roles import AGENT, QUERY, USER, VALUE, gate_for_training, lora_layers
from .settings import Method, Tuning


def add_adapters(model: Any, method: Method, tuning: Tuning) -> Any:
    """Changes `model` in place, and gives peft's wrapper of it."""

    def config(*targets: str) -> LoraConfig:
        return LoraConfig(
            task_type="CAUSAL_LM",
            r=tuning.rank,
            lora_alpha=tuning.alpha,
            lora_dropout=tuning.dropout,
            target_modules=list(targets),
            fan_in_fan_out=targets == ("c_attn",),
        )

    import_bitsandbytes()  # else peft does
    if method == "ft":
        names = {name.rpartition(".")[2] for name, _ in model.named_modules()}
        fused = names & {"c_attn", "query_key_value", "qkv_proj"}
        wrapper: Any = get_peft_model(model, config(*(fused or (QUERY, VALUE))))
    else:
        wrapper = get_peft_model(model, config(QUERY, VALUE), AGENT)
        wrapper.add_adapter(USER, config(QUERY))
        wrapper.base_model.set_adapter([AGENT, USER])
        gate_for_training(model, tuning.user_values == "shared")
    for _, layer in lora_layers(model):
        layer.cast_input_dtype_enabled = False  # autocast would only cast it back
        if tuning.dropout:
            layer.lora_dropout.update({name: Dropout(tuning.dropout) for name in layer.lora_A})
    return wrapper


def save_adapters(
    wrapper: Any, weights: Mapping[str, Tensor], folder: Path, base: str, revision: str | None
) -> None:
    """FT's adapter goes in `folder` itself, and MIDI's in `agent/` and `user/`."""
    for config in wrapper.peft_config.values():
        config.base_model_name_or_path, config.revision = base, revision
        config.target_modules = sorted(config.target_modules)  # a set's order varies by process
    state = {f"base_model.model.{name}": weight for name, weight in weights.items()}
    wrapper.save_pretrained(str(folder), state_dict=state, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # an empty model card
