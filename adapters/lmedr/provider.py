"""An LMEDR checkpoint, ours or its authors', as a provider."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from random import Random
from typing import NamedTuple

import torch
from pydantic import JsonValue
from torch import Tensor

from harness.dialogue import Request
from harness.errors import InputError
from harness.local.batching import batches_by_length
from harness.local.device import choose_device, choose_dtype, describe_runtime, dtype_name
from harness.local.packing import pack_weights
from harness.local.reuse import load_once
from harness.provider import (
    Decoding,
    Identity,
    LikelihoodRequest,
    Likelihoods,
    ModelSpec,
    Prompt,
    Reply,
    request_seed,
)
from harness.training.checkpoint import Checkpoint

from .inputs import EXCHANGES, Context, Ids
from .loading import LmedrFiles
from .model import Lmedr
from .passes import Decoded, decode, encode
from .search import BEAMS, NO_REPEAT, search

log = logging.getLogger(__name__)

_CPU_BATCH_TOKENS = 3072
_GPU_BATCH_TOKENS = 32768


class History(NamedTuple):
    """How many exchanges each kind of work is shown."""

    replies: int
    ranking: int
    likelihoods: int


AS_TRAINED = History(EXCHANGES, EXCHANGES, EXCHANGES)
AS_RELEASED = History(replies=7, ranking=6, likelihoods=4)


class LmedrProvider:
    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self.device = spec, choose_device(spec.device)
        self.history = AS_RELEASED if spec.protocol == "paper" else AS_TRAINED
        self._entailed: dict[Ids, Tensor] = {}
        self._logprobs: dict[tuple[Ids, Ids], float] = {}
        if spec.protocol == "paper":
            log.info(
                "Paper protocol: LMEDR sees %d exchanges for replies, %d for ranking and %d for "
                "perplexity, as in its released code. What still differs: that code reads "
                "__SILENCE__ as text, and its limit of 50 tokens counts the start and end tokens.",
                *self.history,
            )

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(Path(self.spec.model).expanduser())

    @cached_property
    def source(self) -> LmedrFiles:
        if self.checkpoint.finished or self.checkpoint.started:  # else it is the authors'
            self.checkpoint.verify()
        return LmedrFiles(self.spec.model_copy(update={"model": str(self.checkpoint.path)}))

    @cached_property
    def dtype(self) -> torch.dtype:
        return choose_dtype(self.spec.dtype, self.device, self.source.config)

    @cached_property
    def model(self) -> Lmedr:
        return load_once(
            lambda: (Lmedr, self.source.files.fingerprint, self.dtype, self.device), self._load
        )

    def _load(self) -> Lmedr:
        model = self.source.load(self.dtype, self.device)
        del model.bow_head  # only training uses it
        model.classification_head.float()  # scores in half precision would often tie
        pack_weights(model)
        return model

    def identity(self) -> Identity:
        inputs = self.source.inputs
        return Identity(
            weights=self.source.files.fingerprint,
            settings={
                "dtype": dtype_name(self.dtype),
                "protocol": self.spec.protocol,
                "exchanges": dict(self.history._asdict()),
                "beams": BEAMS,
                "no_repeat_ngram": NO_REPEAT,
                "tokenizer": inputs.vocabulary.fingerprint(),
                "context_window": inputs.window,
            },
        )

    def describe(self) -> dict[str, JsonValue]:
        ours = self.checkpoint.finished
        return {
            "source": str(self.checkpoint.path),
            "architecture": "lmedr",
            "training": self.checkpoint.manifest.recipe.model_dump(mode="json") if ours else None,
            **describe_runtime(self.device),
        }

    def check(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> None:
        most = self.source.config.max_position_embeddings
        if decoding.max_new_tokens >= most:
            raise InputError(f"LMEDR has {most:,} positions. Lower --max-new-tokens.")
        for request in requests:
            self._inputs([request], EXCHANGES)

    def prompt(self, request: LikelihoodRequest, decoding: Decoding) -> Prompt:
        inputs, show = self.source.inputs, self.source.tokenizer.decode
        context = inputs.context(request.request, self.history.replies)
        replies = [show(reply[1:]) for reply in inputs.replies(request.continuations)]
        return Prompt(show(context.dialogue), replies, context.truncated)

    @torch.inference_mode()
    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        inputs = self.source.inputs
        every = [inputs.context(request, self.history.replies) for request in requests]
        for batch in self._batches(every, [()] * len(requests)):
            contexts = [every[index] for index in batch]
            encoded = encode(self.model, [context.dialogue for context in contexts])
            reads = self._read(encoded.states[:, 0], contexts)
            seeds = (request_seed(decoding.seed, requests[index].key) for index in batch)
            sources = [Random(f"{seed:016x}") for seed in seeds]
            found = search(self.model, inputs, encoded, reads, decoding, sources)
            for index, context, ids in zip(batch, contexts, found, strict=True):
                text = inputs.vocabulary.decode(ids).strip()
                yield index, Reply(text, context.truncated, cut_short=ids[-1] != inputs.end)

    @torch.inference_mode()
    def rank(self, requests: Sequence[LikelihoodRequest]) -> Iterator[tuple[int, list[float]]]:
        """Rank by the head. The last candidate's log-likelihood is kept, for perplexity."""
        contexts, replies = self._inputs(requests, self.history.ranking)
        for batch in self._batches(contexts, replies):
            decoded = self._decode([contexts[i] for i in batch], [replies[i] for i in batch])
            last = [(contexts[i].dialogue, replies[i][-1]) for i in batch]
            self._store_logprobs(decoded, last, [paths[-1] for paths in decoded.paths])
            yield from zip(batch, (scores.tolist() for scores in decoded.scores()), strict=True)

    @torch.inference_mode()
    def likelihoods(
        self, requests: Sequence[LikelihoodRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        contexts, replies = self._inputs(requests, self.history.likelihoods)
        for batch in self._batches(contexts, replies):
            pairs = [(contexts[i].dialogue, reply) for i in batch for reply in replies[i]]
            if any(pair not in self._logprobs for pair in pairs):
                decoded = self._decode([contexts[i] for i in batch], [replies[i] for i in batch])
                self._store_logprobs(
                    decoded, pairs, [path for paths in decoded.paths for path in paths]
                )
            for index in batch:
                context, own = contexts[index], replies[index]
                logprobs = [self._logprobs[context.dialogue, reply] for reply in own]
                yield index, Likelihoods(logprobs, [len(r) - 1 for r in own], context.truncated)

    def _store_logprobs(
        self, decoded: Decoded, pairs: list[tuple[Ids, Ids]], paths: list[list[int]]
    ) -> None:
        found = decoded.logprobs(paths, [reply for _, reply in pairs])
        self._logprobs.update(zip(pairs, found.tolist(), strict=True))

    def _decode(self, contexts: list[Context], replies: list[list[Ids]]) -> Decoded:
        return decode(
            self.model,
            [context.dialogue for context in contexts],
            replies,
            lambda first_states, which: self._read(first_states, [contexts[i] for i in which]),
        )

    def _read(self, first_states: Tensor, contexts: Sequence[Context]) -> Tensor:
        """Return the sum of both memories' reads. Each persona is encoded only once."""
        personas = [context.persona for context in contexts]
        if new := [p for p in dict.fromkeys(personas) if p not in self._entailed]:
            reads = self.model.read_entailment(encode(self.model, new).states[:, 0])
            self._entailed.update(zip(new, reads, strict=True))
        entailed = torch.stack([self._entailed[persona] for persona in personas])
        return entailed + self.model.read_discourse(first_states)

    def _inputs(
        self, requests: Sequence[LikelihoodRequest], exchanges: int
    ) -> tuple[list[Context], list[list[Ids]]]:
        inputs = self.source.inputs
        contexts = [inputs.context(request, exchanges) for request, _ in requests]
        return contexts, [inputs.replies(replies) for _, replies in requests]

    def _batches(
        self, contexts: Sequence[Context], replies: Sequence[Sequence[Ids]]
    ) -> Iterator[list[int]]:
        usual = _CPU_BATCH_TOKENS if self.device.type == "cpu" else _GPU_BATCH_TOKENS
        lengths = [len(context.dialogue) for context in contexts]
        decoded = [sum(map(len, own)) for own in replies]
        return batches_by_length(lengths, self.spec.batch_tokens or usual, extra_tokens=decoded)
