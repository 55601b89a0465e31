"""The engine's entry point, which picks the tree or the plain path and keeps memory in bounds."""

import gc
import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import torch
from transformers import PreTrainedModel

from harness.errors import RunError
from harness.local.device import configure_kernels, is_out_of_memory
from harness.local.footprint import room_on
from harness.local.packing import fuse_activations, pack_weights

from . import plain, scheduler, scoring
from .architectures import takes_tree
from .kv_cache import TokenFootprint, probe
from .model_runner import ModelRunner
from .requests import Budget, Continuation, GenerationRequest, SamplingParams, Score

log = logging.getLogger(__name__)


WINDOW_TOKENS = 1 << 20
"""Input is read this far ahead, so memory does not grow with the size of the job."""
_PASS_BYTES = 128
"""A generous estimate of a pass's working memory, for each token and hidden dimension."""


class Engine:
    """Runs one model. Results come as `(index, result)` pairs, in the order that they finish."""

    def __init__(self, model: PreTrainedModel, batch_tokens: int | None = None) -> None:
        """The engine takes `model` over: it must not be used for anything else afterwards."""
        configure_kernels()
        self.model = model.eval()
        self._example: TokenFootprint | None = None
        self.runner = ModelRunner(model) if takes_tree(model) else None
        if self.runner:
            pack_weights(model)
            fuse_activations(model)
        else:
            log.warning(
                "This model (%s) runs in plain padded batches, which share no prefix. "
                "Expect ranking to be some twenty times slower, and replies five times.",
                model.config.model_type,
            )
        self.budget = _default_budget(model)
        if batch_tokens:
            self.budget = self.budget._replace(tokens=batch_tokens)

    def score(self, items: Iterable[Continuation]) -> Iterator[tuple[int, float]]:
        """Yield each continuation's summed log-probability."""
        return ((index, found.logprob) for index, found in self.loglikelihoods(items, greedy=False))

    def loglikelihoods(
        self, items: Iterable[Continuation], greedy: bool
    ) -> Iterator[tuple[int, Score]]:
        """Yield each continuation's `Score`. `greedy` costs one more pass over the logits."""
        work = (
            partial(scoring.loglikelihoods, self.runner)
            if self.runner
            else partial(plain.loglikelihoods, self.model)
        )
        return self._stream(items, lambda window, budget: work(window, budget, greedy))

    def generate(
        self, prompts: Iterable[GenerationRequest], params: SamplingParams
    ) -> Iterator[tuple[int, list[int]]]:
        """Yield the token ids of each prompt's reply."""
        work = (
            partial(scheduler.generate, self.runner)
            if self.runner
            else partial(plain.generate, self.model)
        )
        return self._stream(prompts, lambda window, budget: work(window, params, budget))

    @torch.inference_mode()
    def prefix_cache_share(self, length: int) -> float:
        """Return the share of the memory for prefix caches that one of `length` tokens takes."""
        if not self.runner:
            return 0.0
        example = self._example = self._example or probe(self.runner)
        # Twice, because each is in the KV cache as well while its conversation replies.
        return 2 * (length + example.state_slots) * example.slot_bytes / self.budget.cache_bytes

    @torch.inference_mode()
    def _stream[Item: (Continuation, GenerationRequest), Result](
        self,
        items: Iterable[Item],
        work: Callable[[list[Item], Budget], Iterator[tuple[int, Result]]],
    ) -> Iterator[tuple[int, Result]]:
        """Run `work` on each window of items, with a smaller budget if memory runs out.

        The next call starts from the whole budget again, as far as it still fits the device.
        """
        fitting = _default_budget(self.model).cache_bytes
        budget = self.budget._replace(cache_bytes=min(self.budget.cache_bytes, fitting))
        for pending in _windows(items):
            while pending:
                indices = list(pending)
                try:
                    for place, result in work(list(pending.values()), budget):
                        del pending[indices[place]]
                        yield indices[place], result
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                # Only out here has the failed attempt let go of its tensors.
                if pending:
                    budget = _shrunk(budget)


def _shrunk(budget: Budget) -> Budget:
    if budget.tokens == 1:
        raise RunError(
            "Out of memory, even one token at a time. "
            "Try a smaller --dtype, --context-window or --max-new-tokens."
        )
    budget = budget.halved()
    gc.collect()
    torch.cuda.empty_cache()
    log.warning("Out of memory: going on with %d tokens a batch.", budget.tokens)
    return budget


def _default_budget(model: PreTrainedModel) -> Budget:
    if model.device.type != "cuda":
        return Budget(tokens=1536, cache_bytes=800 << 20)
    embeddings: Any = model.get_input_embeddings()
    return gpu_budget(room_on(model.device), embeddings.weight.shape[1])


def gpu_budget(room: int, hidden_size: int) -> Budget:
    """Give 70% of `room`, in bytes, to the KV cache, and make a pass as large as fits the rest."""
    tokens = int(0.3 * room) // (_PASS_BYTES * hidden_size)
    return Budget(tokens=max(64, min(tokens, 8192)), cache_bytes=max(1, int(0.7 * room)))


def _windows[Item: (Continuation, GenerationRequest)](
    items: Iterable[Item],
) -> Iterator[dict[int, Item]]:
    window, size = dict[int, Item](), 0
    for index, item in enumerate(items):
        window[index] = item
        size += len(item.tokens)
        if size >= WINDOW_TOKENS:
            yield window
            window, size = {}, 0
    yield window
