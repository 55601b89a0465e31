"""Replies, by transformers' beam search."""

from collections.abc import Sequence
from random import Random

from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList
from transformers.modeling_outputs import BaseModelOutput

from harness.provider import Decoding

from ..engine.sampling import Sampler, forcing
from .inputs import Inputs
from .model import Lmedr
from .passes import EncoderOutput

BEAMS = 2
NO_REPEAT = 3


def search(
    model: Lmedr,
    inputs: Inputs,
    encoded: EncoderOutput,
    reads: Tensor,
    decoding: Decoding,
    sources: Sequence[Random],
) -> list[list[int]]:
    """Return each reply's ids, up to its end token. With a temperature, they are sampled."""
    sampler = Sampler(decoding.temperature, decoding.top_k, decoding.top_p)

    def draw(_: Tensor, scores: Tensor) -> Tensor:
        if not decoding.temperature and scores.amax().isfinite():  # else the sampler refuses them
            return scores
        return forcing(scores, sampler.choose(scores, sources))

    beams = {} if decoding.temperature else {"num_beams": BEAMS, "early_stopping": True}
    # This replaces the checkpoint's own, which is for summaries and forces a start token.
    model.generation_config = GenerationConfig(
        max_new_tokens=decoding.max_new_tokens,
        no_repeat_ngram_size=NO_REPEAT,
        decoder_start_token_id=inputs.speakers["agent"],
        eos_token_id=inputs.end,
        pad_token_id=model.config.pad_token_id,
        suppress_tokens=[*inputs.opening, *inputs.speakers.values()],
        **beams,
    )
    found = model.generate(
        encoder_outputs=BaseModelOutput(last_hidden_state=encoded.states),
        attention_mask=encoded.mask,
        read=reads,
        logits_processor=LogitsProcessorList([draw]),
    )
    rows = [row[1:] for row in found.tolist()]
    return [row[: row.index(inputs.end) + 1] if inputs.end in row else row for row in rows]
