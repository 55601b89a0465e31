"""Adds new LoRA adapters to a model, saves them as peft does, and loads them for inference."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftConfig, get_peft_model
from torch import Tensor, nn

from harness.errors import InputError
from harness.local.loading import import_bitsandbytes

from ..engine.architectures import text_tower
from .roles import AGENT, QUERY, USER, VALUE, Gates, gate_for_training, lora_layers
from .settings import Method, Tuning


class Dropout(nn.Dropout):
    """A dropout that is cheap on a CPU, where PyTorch's own takes a tenth of a LoRA step.

    Each 64-bit draw decides four elements, so `p` is rounded to a multiple of 1/65,536.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu):
            return super().forward(input)
        draws = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(1 << 63), None)
        threshold = int(self.p * (1 << 16)) - (1 << 15)
        kept = draws.view(torch.int16)[: input.numel()].view_as(input) >= threshold
        return input * kept.to(input.dtype).div_(1 - self.p)


def add_adapters(model: Any, method: Method, tuning: Tuning) -> Any:
    """Add a method's adapters to `model` in place, and return peft's wrapper of it."""
    path, tower = text_tower(model)
    # A vision tower has projections of the same names, and no text passes through them.
    others = None if tower.config is model.config else rf"(?!{re.escape(path)}\.).*"

    def config(*targets: str) -> LoraConfig:
        return LoraConfig(
            task_type="CAUSAL_LM",
            r=tuning.rank,
            lora_alpha=tuning.alpha,
            lora_dropout=tuning.dropout,
            target_modules=list(targets),
            exclude_modules=others,
            fan_in_fan_out=targets == ("c_attn",),
        )

    import_bitsandbytes()  # else peft does
    if method == "ft":
        names = {name.rpartition(".")[2] for name, _ in tower.named_modules()}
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


class LeanLora(nn.Module):
    """A projection with all its LoRAs as one pair of products, in the model's own dtype.

    Merging a LoRA into 16-bit or 4-bit weights would round much of it away.
    """

    def __init__(self, layer: Any, dtype: torch.dtype, gates: Gates | None) -> None:
        super().__init__()
        self.base, self.gates = layer.base_layer, gates
        self.owners = tuple(owner for owner in layer.lora_A for _ in range(layer.r[owner]))
        downs = [down.weight for down in layer.lora_A.values()]
        ups = [up.weight * layer.scaling[owner] for owner, up in layer.lora_B.items()]
        self.down = torch.cat(downs).detach().to(dtype).T.contiguous()
        self.up = torch.cat(ups, dim=1).detach().to(dtype).T.contiguous()

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.base(inputs)
        low = inputs.flatten(0, -2) @ self.down
        if self.gates:
            low *= self.gates.of(self.owners, low)
        outputs.view(len(low), -1).addmm_(low, self.up)
        return outputs


def load_adapters(
    model: Any, folders: Mapping[str, Path], dtype: torch.dtype, gates: Gates | None = None
) -> Any:
    """Load each named adapter from its peft folder, and return a plain transformers model."""
    import_bitsandbytes()  # else peft does
    wrapper: Any = None
    for name, folder in folders.items():
        if wrapper is None:
            config = PeftConfig.from_pretrained(str(folder))
            config.base_model_name_or_path = None  # else peft warns of a base that has moved
            wrapper = get_peft_model(model, config, name)
        found = wrapper.load_adapter(str(folder), name, torch_device=str(model.device))
        if keys := found.missing_keys or found.unexpected_keys:
            problem = "lacks" if found.missing_keys else "has the stray"
            raise InputError(f"The adapter in {folder} {problem} weight {keys[0]}.")
    for name, layer in lora_layers(model):
        gated = gates if gates and gates.applies_to(name) else None
        is_plain = layer.lora_A and not layer.lora_variant and not any(layer.lora_bias.values())
        weight = layer.base_layer.weight
        is_rounded = weight.dtype != torch.float32 or hasattr(weight, "quant_state")
        if is_plain and (gated or is_rounded):
            model.set_submodule(name, LeanLora(layer, dtype, gated))
    return wrapper.merge_and_unload()
