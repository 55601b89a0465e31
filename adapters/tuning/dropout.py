"""Dropout that is cheap on a CPU, where PyTorch's own takes a tenth of a LoRA step."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """Each 64-bit draw decides four elements, so `p` is rounded to a multiple of 1/65,536."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu):
            return super().forward(input)
        draws = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(1 << 63), None)
        threshold = int(self.p * (1 << 16)) - (1 << 15)
        kept = draws.view(torch.int16)[: input.numel()].view_as(input) >= threshold
        return input * kept.to(input.dtype).div_(1 - self.p)
