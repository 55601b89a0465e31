"""Lets each token's role pick the LoRA that it gets.

MIDI has two peft adapters, both active. A LoRA's rank-sized middle is multiplied by a gate that is
1 for the tokens of its role and 0 for the others, which costs next to nothing.
"""

from collections.abc import Iterator
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from ..engine import Role

AGENT, USER = "agent", "user"
QUERY, VALUE = "q_proj", "v_proj"


class Gates:
    def __init__(self, model: nn.Module, share_values: bool) -> None:
        self.share_values = share_values
        self._roles = torch.empty(0)
        self._gates: dict[tuple[str, ...], Tensor] = {}
        # Each attention layer is told the roles anew, so one that gradient checkpointing runs
        # again gets its own pass's, even if another pass has come between.
        for module in model.modules():
            if hasattr(module, QUERY):
                module.register_forward_pre_hook(self._enter, with_kwargs=True)

    def applies_to(self, name: str) -> bool:
        """Whether the roles differ in this projection."""
        return name.endswith(QUERY) or not self.share_values

    def of(self, owners: tuple[str, ...], like: Tensor) -> Tensor:
        """Return the (tokens, columns) gate, where `owners` names each column's adapter."""
        if owners not in self._gates:
            wanted = torch.tensor([owner == USER for owner in owners], device=like.device)
            self._gates[owners] = ((self._roles == Role.USER)[:, None] == wanted).to(like.dtype)
        return self._gates[owners]

    def _enter(self, module: nn.Module, arguments: Any, keywords: dict[str, Any]) -> None:
        if (roles := keywords["attn_metadata"].roles) is not self._roles:
            self._roles, self._gates = roles, {}


def lora_layers(model: nn.Module) -> Iterator[tuple[str, Any]]:
    return ((name, m) for name, m in list(model.named_modules()) if isinstance(m, LoraLayer))


def gate_for_training(model: nn.Module, share_values: bool) -> None:
    gates = Gates(model, share_values)
    for name, layer in lora_layers(model):
        for owner, down in layer.lora_A.items() if gates.applies_to(name) else ():
            down.register_forward_hook(lambda _, __, low, own=(owner,): low * gates.of(own, low))
