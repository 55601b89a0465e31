"""The engine's entry point, which picks the tree or the plain path and keeps memory in bounds."""

import gc
import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

import torch
from transformers import PreTrainedModel

from harness.errors import RunError
from harness.local.device import is_out_of_memory, limit_kernel_caches
from harness.local.packing import pack_weights

from . import plain, scheduler, scoring
from .kv_cache import probe, size_of
from .model_runner import ModelRunner, takes_tree
from .requests import Budget, Continuation, GenerationRequest, SamplingParams, Score

log = logging.getLogger(__name__)

Item = TypeVar("Item", Continuation, GenerationRequest)
Result = TypeVar("Result")

WINDOW_TOKENS = 1 << 20
"""Input is read this far ahead, so memory does not grow with the size of the job."""


class Engine:
    """Runs one model. Results come as `(index, result)` pairs, in the order that they finish."""

    def __init__(self, model: PreTrainedModel, batch_tokens: int | None = None) -> None:
        """The engine takes `model` over: it must not be used for anything else afterwards."""
        limit_kernel_caches()
        self.model = model.eval()
        self.runner = ModelRunner(model) if takes_tree(model) else None
        if self.runner:
            pack_weights(model)
        self.budget = _default_budget(model.device)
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
        return self._stream(items, lambda window: work(window, self.budget, greedy))

    def generate(
        self, prompts: Iterable[GenerationRequest], params: SamplingParams
    ) -> Iterator[tuple[int, list[int]]]:
        """Yield the token ids of each prompt's reply."""
        work = (
            partial(scheduler.generate, self.runner)
            if self.runner
            else partial(plain.generate, self.model)
        )
        return self._stream(prompts, lambda window: work(window, params, self.budget))

    @torch.inference_mode()
    def prefix_cache_tokens(self) -> int | None:
        """Return how many tokens all prefix caches may hold, or None on the plain path."""
        if not self.runner:
            return None
        # Half, because each is in the KV cache as well while its conversation replies.
        return self.budget.cache_bytes // 2 // size_of(probe(self.runner))

    @torch.inference_mode()
    def _stream(
        self, items: Iterable[Item], work: Callable[[list[Item]], Iterator[tuple[int, Result]]]
    ) -> Iterator[tuple[int, Result]]:
        """Run `work` on each window of items, with a smaller budget if memory runs out."""
        for pending in _windows(items):
            while pending:
                indices = list(pending)
                try:
                    for place, result in work(list(pending.values())):
                        del pending[indices[place]]
                        yield indices[place], result
                except (RuntimeError, MemoryError) as error:
                    if not is_out_of_memory(error):
                        raise
                # Only out here has the failed attempt let go of its tensors.
                if pending:
                    self._shrink()

    def _shrink(self) -> None:
        if self.budget.tokens == 1:
            raise RunError(
                "Out of memory, even one token at a time. "
                "Try a smaller --dtype, --context-window or --max-new-tokens."
            )
        self.budget = self.budget.halved()
        gc.collect()
        torch.cuda.empty_cache()
        log.warning("Out of memory: going on with %d tokens a batch.", self.budget.tokens)


def _default_budget(device: torch.device) -> Budget:
    if device.type != "cuda":
        return Budget(tokens=768, cache_bytes=800 << 20)
    free, _ = torch.cuda.mem_get_info(device)
    return Budget(tokens=8192, cache_bytes=int(0.7 * free))


def _windows(items: Iterable[Item]) -> Iterator[dict[int, Item]]:
    window, size = dict[int, Item](), 0
    for index, item in enumerate(items):
        window[index] = item
        size += len(item.tokens)
        if size >= WINDOW_TOKENS:
            yield window
            window, size = {}, 0
    yield window
