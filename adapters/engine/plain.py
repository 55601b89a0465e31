"""The plain path: padded batches through the model's own forward pass, for any architecture."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from harness.local.batching import batches_by_length

from .requests import Budget, Continuation, GenerationRequest, SamplingParams, Score
from .sampling import forcing
from .tokens import Tokens

_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}


def loglikelihoods(
    model: Any, items: Sequence[Continuation], budget: Budget, greedy: bool
) -> Iterator[tuple[int, Score]]:
    """Yield each item's score. An encoder-decoder encodes the tokens before `start`."""
    for batch in batches_by_length([len(item.tokens) for item in items], budget.tokens):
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
    model: Any, prompts: Sequence[GenerationRequest], params: SamplingParams, budget: Budget
) -> Iterator[tuple[int, list[int]]]:
    # A checkpoint's own generation defaults, such as a repetition penalty, must not apply.
    model.generation_config = GenerationConfig(
        max_new_tokens=params.max_new_tokens,
        decoder_start_token_id=model.generation_config.decoder_start_token_id,
    )
    lengths = [len(prompt.tokens) + params.max_new_tokens for prompt in prompts]
    side = "right" if model.config.is_encoder_decoder else "left"
    # Padding would leak into recurrent state, so those models batch only equal lengths.
    max_padding = torch.inf if _only_attends(model.config) else 0
    for batch in batches_by_length(lengths, 8 * budget.tokens, max_padding):
        replies = GenerateHooks([prompts[index] for index in batch], params)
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


class GenerateHooks:
    """Makes transformers' `generate` use the engine's own sampler and stopping rule."""

    def __init__(self, prompts: Sequence[GenerationRequest], params: SamplingParams) -> None:
        self.params = params
        self.sources = [Random(prompt.seed) for prompt in prompts]
        self.ids: list[list[int]] = [[] for _ in prompts]
        self.over = [False] * len(prompts)

    def choose(self, _: Tensor, logits: Tensor) -> Tensor:
        chosen = self.params.sampler.choose(logits, self.sources)
        for row, token in enumerate(chosen):
            if not self.over[row]:
                self.ids[row].append(token)
                self.over[row] = self.params.is_over(self.ids[row])
        return forcing(logits, chosen)

    def finished(self, ids: Tensor, *_: object, **__: object) -> Tensor:
        return torch.tensor(self.over, device=ids.device)


def _pad(model: Any, rows: Sequence[Tokens], side: str) -> dict[str, Tensor]:
    tensors = [torch.from_numpy(row).long() for row in rows]
    ids = pad_sequence(tensors, batch_first=True, padding_value=-1, padding_side=side)
    ids = ids.to(model.device)
    return {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long()}
