"""Padded batches through the model's own forward pass, for what cannot take a tree."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from .tokens import Tokens
from .work import Budget, Continuation, Generation, Score, Seeded

_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}


def weigh(
    model: Any, items: Sequence[Continuation], budget: Budget, greedy: bool
) -> Iterator[tuple[int, Score]]:
    """For an encoder-decoder, the tokens before `start` are the encoder's input."""
    for batch in _batches([len(item.tokens) for item in items], budget.tokens):
        chosen = [items[index] for index in batch]
        replies = [item.tokens[item.start :] for item in chosen]
        if model.config.is_encoder_decoder:
            inputs = _pad(model, [item.tokens[: item.start] for item in chosen], "right")
            logits = model(**inputs, labels=_pad(model, replies, "right")["input_ids"]).logits
            firsts = [0] * len(batch)
        else:
            # Padding that comes last cannot reach any causal model's real tokens.
            inputs = _pad(model, [item.tokens[:-1] for item in chosen], "right")
            logits = model(**inputs, use_cache=False).logits
            firsts = [item.start - 1 for item in chosen]
        for index, row, first, reply in zip(batch, logits, firsts, replies, strict=True):
            logprobs = row[first : first + len(reply)].log_softmax(-1, dtype=torch.float32)
            total = logprobs[range(len(reply)), reply.tolist()].double().sum().item()
            yield index, Score(total, greedy and logprobs.argmax(-1).tolist() == reply.tolist())


def generate(
    model: Any, prompts: Sequence[Seeded], generation: Generation, budget: Budget
) -> Iterator[tuple[int, list[int]]]:
    # A checkpoint's own generation defaults, such as a repetition penalty, must not apply.
    model.generation_config = GenerationConfig(
        max_new_tokens=generation.max_new_tokens,
        decoder_start_token_id=model.generation_config.decoder_start_token_id,
    )
    lengths = [len(prompt.tokens) + generation.max_new_tokens for prompt in prompts]
    side = "right" if model.config.is_encoder_decoder else "left"
    # Padding would leak into recurrent state, so those models batch only equal lengths.
    for batch in _batches(lengths, 8 * budget.tokens, equal=not _only_attends(model.config)):
        replies = Replies([prompts[index] for index in batch], generation)
        model.generate(
            **_pad(model, [prompts[index].tokens for index in batch], side),
            logits_processor=LogitsProcessorList([replies.choose]),
            stopping_criteria=StoppingCriteriaList([replies.finished]),
        )
        yield from zip(batch, replies.ids, strict=True)


def _only_attends(config: Any) -> bool:
    config = config.get_text_config()
    kinds = getattr(config, "layers_block_type", None) or getattr(config, "layer_types", None) or ()
    return hasattr(config, "num_attention_heads") and set(kinds) <= _ATTENTION_LAYERS


class Replies:
    """Steers `generate` with the engine's own sampler and stopping rule."""

    def __init__(self, prompts: Sequence[Seeded], generation: Generation) -> None:
        self.generation = generation
        self.sources = [Random(prompt.seed) for prompt in prompts]
        self.ids: list[list[int]] = [[] for _ in prompts]
        self.over = [False] * len(prompts)

    def choose(self, _: Tensor, logits: Tensor) -> Tensor:
        chosen = self.generation.sampler.choose(logits, self.sources)
        for row, token in enumerate(chosen):
            if not self.over[row]:
                self.ids[row].append(token)
                self.over[row] = self.generation.is_over(self.ids[row])
        forced = torch.full_like(logits, -torch.inf)
        forced[range(len(chosen)), chosen] = 0
        return forced

    def finished(self, ids: Tensor, *_: object, **__: object) -> Tensor:
        return torch.tensor(self.over, device=ids.device)


def _batches(lengths: Sequence[int], tokens: int, equal: bool = False) -> Iterator[list[int]]:
    """Longest first, so that a batch's first row sets its padded size."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        width = lengths[batch[0]] if batch else 0
        if batch and ((len(batch) + 1) * width > tokens or (equal and lengths[index] != width)):
            yield batch
            batch = []
        batch.append(index)
    yield batch


def _pad(model: Any, rows: Sequence[Tokens], side: str) -> dict[str, Tensor]:
    tensors = [torch.from_numpy(row).long() for row in rows]
    ids = pad_sequence(tensors, batch_first=True, padding_value=-1, padding_side=side)
    ids = ids.to(model.device)
    return {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}
