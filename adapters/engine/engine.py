"""The engine's front: picks the tree or the plain path, and keeps memory in bounds."""

import gc
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch
from transformers import PreTrainedModel

from harness.errors import RunError
from harness.local.device import is_out_of_memory, limit_kernel_caches
from harness.local.packing import pack_weights

from . import generation, plain, scoring
from .cache import probe, size_of
from .network import Network, takes_tree
from .work import Budget, Continuation, Generation, Score, Seeded

log = logging.getLogger(__name__)

Item = TypeVar("Item", Continuation, Seeded)
Result = TypeVar("Result")

WINDOW_TOKENS = 1 << 20
"""Input is read this far ahead, so memory does not grow with the size of the job."""


class Engine:
    """Results come back as `(index, result)` pairs, in the order in which they finish."""

    def __init__(self, model: PreTrainedModel, batch_tokens: int | None = None) -> None:
        """The engine takes `model` over: it must not be used for anything else afterwards."""
        limit_kernel_caches()
        self.model = model.eval()
        self.network = Network(model) if takes_tree(model) else None
        if self.network:
            pack_weights(model)
        self.budget = _default_budget(model.device)
        if batch_tokens:
            self.budget = self.budget._replace(tokens=batch_tokens)

    def score(self, items: Iterable[Continuation]) -> Iterator[tuple[int, float]]:
        return ((index, found.logprob) for index, found in self.weigh(items, greedy=False))

    def weigh(self, items: Iterable[Continuation], greedy: bool) -> Iterator[tuple[int, Score]]:
        def work(window: Sequence[Continuation]) -> Iterator[tuple[int, Score]]:
            if self.network:
                return scoring.weigh(self.network, window, self.budget, greedy)
            return plain.weigh(self.model, window, self.budget, greedy)

        return self._stream(items, work)

    def generate(
        self, prompts: Iterable[Seeded], settings: Generation
    ) -> Iterator[tuple[int, list[int]]]:
        def work(window: Sequence[Seeded]) -> Iterator[tuple[int, list[int]]]:
            if self.network:
                return generation.generate(self.network, window, settings, self.budget)
            return plain.generate(self.model, window, settings, self.budget)

        return self._stream(prompts, work)

    @torch.inference_mode()
    def memory_tokens(self) -> int | None:
        """How many tokens all `Memory` objects should hold together. None on the plain path."""
        # Half, because each is in the cache as well while its conversation replies.
        return (
            self.budget.cache_bytes // 2 // size_of(probe(self.network)) if self.network else None
        )

    @torch.inference_mode()
    def _stream(
        self, items: Iterable[Item], work: Callable[[Sequence[Item]], Iterator[tuple[int, Result]]]
    ) -> Iterator[tuple[int, Result]]:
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
