"""Loads saved LoRA adapters into a model, in the form that runs fastest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from peft import PeftConfig, get_peft_model
from torch import Tensor, nn

from harness.errors import InputError
from harness.local.bitsandbytes import import_bitsandbytes

from .roles import Gates, lora_layers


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
    """Gives a plain transformers model. `folders` has a peft folder for each adapter's name."""
    import_bitsandbytes()  # else peft does
    wrapper: Any = None
    for name, folder in folders.items():
        if wrapper is None:
            config = PeftConfig.from_pretrained(str(folder))
            config.base_model_name_or_path = None  # else peft warns of a base that has moved
            wrapper = get_peft_model(model, config, name)
        found = wrapper.load_adapter(str(folder), name, torch_device=str(model.device))
        for keys, problem in (
            (found.missing_keys, "lacks"),
            (found.unexpected_keys, "has the stray"),
        ):
            if keys:
                raise InputError(f"The adapter in {folder} {problem} weight {keys[0]}.")
    for name, layer in lora_layers(model):
        gated = gates if gates and gates.applies_to(name) else None
        is_plain = layer.lora_A and not layer.lora_variant and not any(layer.lora_bias.values())
        if is_plain and (
            gated or layer.base_layer.weight.dtype != torch.float32 or _is_4bit(layer)
        ):
            model.set_submodule(name, LeanLora(layer, dtype, gated))
    return wrapper.merge_and_unload()


def _is_4bit(layer: Any) -> bool:
    return hasattr(layer.base_layer.weight, "quant_state")
