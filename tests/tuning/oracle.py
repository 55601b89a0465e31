"""MIDI-Tuning as the paper describes it, sharing no code with the product.

Dialogues run one padded utterance at a time against a key-value cache, and the adapter is switched
for each speaker.
"""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional
from transformers import DynamicCache


class Span(NamedTuple):
    speaker: str
    """instruction, user or agent."""
    header: list[int]
    predicted: list[int]
    gap: list[int]

    @property
    def ids(self):
        return self.header + self.predicted + self.gap


def spans_of(dialogue, tokenizer, chatml):
    """In ChatML, or else in the authors' layout."""

    def span(speaker, text):
        name = {"instruction": "system", "agent": "assistant"}.get(speaker, speaker)
        parts = (
            (f"<|im_start|>{name}\n", f"{text}<|im_end|>", "\n")
            if chatml
            else (tokenizer.bos_token, text + tokenizer.eos_token, "")
        )
        return Span(speaker, *(tokenizer.encode(p, add_special_tokens=False) for p in parts))

    return [span("instruction", dialogue.instruction), *(span(*turn) for turn in dialogue.turns)]


class Switched(nn.Module):
    def __init__(self, base, adapters, rank, scale, dropout):
        super().__init__()
        self.base, self.scale, self.dropout, self.active = base, scale, nn.Dropout(dropout), None
        self.lora_A = nn.ModuleDict({n: nn.Linear(base.in_features, rank, False) for n in adapters})
        self.lora_B = nn.ModuleDict(
            {n: nn.Linear(rank, base.out_features, False) for n in adapters}
        )
        for up in self.lora_B.values():
            nn.init.zeros_(up.weight)

    def forward(self, inputs):
        if self.active is None:
            return self.base(inputs)
        low = self.lora_A[self.active](self.dropout(inputs))
        return self.base(inputs) + self.scale * self.lora_B[self.active](low)


class RoundByRound:
    def __init__(self, model, user_values="shared", beta=1.0, rank=8, alpha=16, dropout=0.0):
        self.model, self.user_values, self.beta = model.requires_grad_(False), user_values, beta
        self.attentions = [module for module in model.modules() if hasattr(module, "q_proj")]
        for layer in self.attentions:
            layer.q_proj = Switched(layer.q_proj, ("agent", "user"), rank, alpha / rank, dropout)
        # In Gemma 4, some layers have no values of their own.
        self.valued = [layer for layer in self.attentions if getattr(layer, "v_proj", None)]
        for layer in self.valued:
            layer.v_proj = Switched(layer.v_proj, ("agent",), rank, alpha / rank, dropout)
        model.to(model.device)

    def summed_loss(self, dialogues):
        """The sum over utterances of each one's mean NLL."""
        total = 0
        for speaker, spans, logits in self._rounds(dialogues):
            if speaker != "instruction":
                labels = torch.full(logits.shape[:2], -100)
                for row, span in enumerate(spans):
                    first = max(len(span.header) - 1, 0)
                    labels[row, first : first + len(span.predicted)] = torch.tensor(span.predicted)
                labels = labels.to(logits.device)
                losses = functional.cross_entropy(
                    logits.float().flatten(0, 1), labels.flatten(), reduction="none"
                )
                means = losses.view_as(labels).sum(1) / (labels != -100).sum(1).clamp(min=1)
                total = total + means.sum() * (self.beta if speaker == "user" else 1)
        return total

    @torch.no_grad()
    def greedy_reply(self, history, header, length, stops):
        reply = []
        while len(reply) < length and not stops & set(reply[-1:]):
            *_, (_, _, logits) = self._rounds([[*history, Span("agent", header, reply, [])]])
            reply.append(int(logits[0, -1].argmax()))
        return reply

    def _rounds(self, dialogues):
        """Each speaker's turn over the batch. Dialogues that have ended leave it."""
        rows = sorted(map(_alternating, dialogues), key=len, reverse=True)
        cache, device = DynamicCache(), self.model.device
        real = torch.zeros(len(rows), 0, dtype=torch.bool, device=device)
        for slot in range(len(rows[0])):
            spans = [row[slot] for row in rows if slot < len(row)]
            if not (width := max(len(span.ids) for span in spans)):
                continue
            if len(spans) < len(real):
                cache.batch_select_indices(torch.arange(len(spans), device=device))
            speaker, before = spans[0].speaker, real[: len(spans)]
            ids = torch.tensor([s.ids + [-1] * (width - len(s.ids)) for s in spans], device=device)
            real = torch.cat([before, ids >= 0], dim=1)
            visible = real.clone()
            if speaker == "instruction":
                instruction = width
            elif speaker == "user":
                visible[:, :instruction] = False
            self._switch(speaker)
            output = self.model(
                input_ids=ids.clamp(min=0),
                attention_mask=visible.long(),
                position_ids=(visible.cumsum(1) - 1).clamp(min=0)[:, -width:],
                cache=cache,
                use_cache=True,
                logits_to_keep=1 if speaker == "instruction" else 0,
            )
            yield speaker, spans, output.logits

    def _switch(self, speaker):
        frozen = speaker == "user" and self.user_values == "frozen"
        for layer in self.attentions:
            layer.q_proj.active = "user" if speaker == "user" else "agent"
        for layer in self.valued:
            layer.v_proj.active = None if frozen else "agent"


def _alternating(spans):
    """The instruction, then the user and the agent by turns, with an empty span for a pass."""
    row = [spans[0]]
    for span in spans[1:]:
        if (due := "user" if len(row) % 2 else "agent") != span.speaker:
            row.append(Span(due, [], [], []))
        row.append(span)
    return row
