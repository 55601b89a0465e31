"""Gives an lm-eval model exactly our tokens, through requests that can only be text.

Left to itself, it would add a start token that the chat template left out, read a special token
in a speaker's text, and score a prompt's last line break as part of the reply. So our strings
carry their tokens, and the model's tokenising methods are wrapped to use them. All other strings
pass through unchanged, so other tasks in the same run are not affected.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import torch
from lm_eval.models.huggingface import HFLM
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, LogitsProcessorList

from ..engine import GenerationRequest, SamplingParams, Tokens
from ..engine.plain import GenerateHooks


class Tokenised(str):
    """A string that carries its token ids."""

    ids: Tokens

    @classmethod
    def of(cls, text: str, ids: Tokens) -> Self:
        string = cls(text)
        string.ids = ids
        return string


class TokenisedPrompt(Tokenised):
    """A prompt that also tells `hf` or our engine how to sample, and gets the reply's ids."""

    seed: int
    generation: SamplingParams
    reply: list[int] | None = None

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)  # as logged, and as sent between processes


def honour_tokens(lm: Any) -> None:
    if getattr(lm.tok_encode, "func", None) is _encode:
        return
    lm.tok_encode = partial(_encode, lm.tok_encode)
    lm._encode_pair = partial(_encode_pair, lm._encode_pair)
    if isinstance(lm, HFLM):
        hooks = _GenerationHooks(lm)
        lm.tok_batch_encode, lm._model_generate = hooks.encode, hooks.generate


def _encode(own: Any, string: str | Sequence[str], *args: Any, **kwargs: Any) -> Any:
    if isinstance(string, Tokenised):
        return string.ids.tolist()
    if isinstance(string, str) or not any(isinstance(text, Tokenised) for text in string):
        return own(string, *args, **kwargs)
    return [_encode(own, text, *args, **kwargs) for text in string]


def _encode_pair(own: Any, context: str, continuation: str) -> Any:
    if isinstance(context, Tokenised) and isinstance(continuation, Tokenised):
        return context.ids.tolist(), continuation.ids.tolist()
    return own(context, continuation)


class _GenerationHooks:
    """Gives our batches in `hf` the engine's sampler, seeds and stops.

    `hf` itself would use the checkpoint's settings, and one source of randomness for all.
    """

    def __init__(self, lm: Any) -> None:
        self.lm, self._encode, self._generate = lm, lm.tok_batch_encode, lm._model_generate
        self.batch: list[TokenisedPrompt] = []

    def encode(self, strings: Sequence[str], *args: Any, **kwargs: Any) -> Any:
        # A batch has one set of generation settings, and ours are marked, so it is never mixed.
        self.batch = [text for text in strings if isinstance(text, TokenisedPrompt)]
        if not self.batch:
            return self._encode(strings, *args, **kwargs)
        rows = [torch.from_numpy(prompt.ids).long() for prompt in self.batch]
        side = "left" if self.lm.backend == "causal" else "right"
        ids = pad_sequence(rows, batch_first=True, padding_value=-1, padding_side=side)
        return ids.clamp(min=0), (ids >= 0).long()

    def generate(self, context: Tensor, *args: Any, **kwargs: Any) -> Any:
        batch, self.batch = self.batch, []
        if not batch:
            return self._generate(context, *args, **kwargs)
        model, generation = self.lm.model, batch[0].generation
        replies = GenerateHooks([GenerationRequest(p.ids, p.seed) for p in batch], generation)
        ends = kwargs["stop_token_ids"]

        def choose(so_far: Tensor, logits: Tensor) -> Tensor:
            over = torch.tensor(replies.over, device=logits.device)
            forced = replies.choose(so_far, logits)
            if ends:  # an end token is how `hf` learns that our rule has ended a reply
                forced[over] = -torch.inf
                forced[over, ends[0]] = 0
            return forced

        stored = model.generation_config
        model.generation_config = GenerationConfig(
            max_new_tokens=generation.max_new_tokens,
            eos_token_id=ends or None,
            decoder_start_token_id=stored.decoder_start_token_id,
        )
        try:
            output = self._generate(
                context,
                max_length=None,
                stop=[],
                attention_mask=kwargs["attention_mask"],
                logits_processor=LogitsProcessorList([choose]),
            )
        finally:
            model.generation_config = stored
        for prompt, ids in zip(batch, replies.ids, strict=True):
            prompt.reply = ids
        return output
