"""The engine beside lm-eval's `hf` model, on the same weights, dtype and tokens.

Our times include templating and tokenising; lm-eval is handed finished prompts or token ids. It
runs in a process of its own, so that it has its own defaults and not our allocator's settings.
"""

import argparse
import gc
import logging
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.random_model import located
from benchmarks.timing import apart, best_of, header, row, timed
from benchmarks.workloads import GREEDY, Ranking, Replies, warmed_up
from harness.adapters.engine.architectures import text_tower
from harness.local.packing import pack_weights

_RANKINGS = 3


def matmul_peak(dtype: torch.dtype, device: torch.device) -> float:
    """Operations a second of the faster of PyTorch's two matrix products."""
    size, rates = 2048 if device.type == "cpu" else 8192, []
    layer = torch.nn.Sequential(torch.nn.Linear(size, size, False, device, dtype))
    inputs = torch.randn(size, size, device=device, dtype=dtype)
    for _ in range(2):
        with torch.inference_mode():
            rates.append(2 * size**3 / best_of(8, lambda: layer(inputs)[0, 0].item()))
        pack_weights(layer)
    return max(rates)


class Theirs(NamedTuple):
    batch_size: int
    seconds: float
    results: list[Any]
    weights: tuple[int, int]
    """The number in the model's layers, and in its LM head."""


def lm_eval_at_its_best(
    loading: dict[str, str], method: str, requests: list[Any], sizes: Sequence[int], trial: int
) -> Theirs:
    """Pick the batch size on an even spread of the requests, then time all of them with it."""
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    transformers.logging.disable_progress_bar()
    peer = HFLM(**loading)

    def attempt(size: int, part: list[Any]) -> tuple[float, list[Any]]:
        torch.cuda.empty_cache()
        peer.batch_size_per_gpu = size
        return timed(lambda: getattr(peer, method)(part, disable_tqdm=True))

    spread = np.linspace(0, len(requests) - 1, min(trial, len(requests)), dtype=int)
    some = [requests[index] for index in spread]
    best = sizes[0] if len(sizes) == 1 else min(sizes, key=lambda size: attempt(size, some)[0])
    body = text_tower(peer.model)[1].num_parameters(exclude_embeddings=True)
    head = peer.model.get_output_embeddings().weight.numel()
    return Theirs(best, *attempt(best, requests), (body, head))


class Match:
    def __init__(self, args: argparse.Namespace, model: str, dtype: str) -> None:
        self.args, self.dtype, self.ours = args, dtype, warmed_up(model, dtype)
        self.peak = matmul_peak(self.ours.dtype, self.ours.device)
        self.tokens = np.zeros(2)
        """Ours since the last report, through the layers and through the LM head."""
        ours = self.ours.engine.model
        for part, module in enumerate([ours.get_input_embeddings(), ours.get_output_embeddings()]):
            module.register_forward_hook(partial(self._count, part))

    def _count(self, part: int, _: object, __: object, output: torch.Tensor) -> None:
        self.tokens[part] += output.shape[:-1].numel()

    def scoring(self) -> None:
        work = Ranking(self.ours, self.args.scored, self.args.sample)
        # Ours ends in seconds, too soon for one run to even out the machine's noise.
        runs = [work.run(self.ours) for _ in range(_RANKINGS)]
        self.tokens /= _RANKINGS
        requests = [(None, ids[:start].tolist(), ids[start:].tolist()) for ids, start in work.items]
        theirs = self._theirs("_loglikelihood_tokens", requests, self.args.scoring_batches)
        agreement = work.agreement(runs[0][1], [value for value, _ in theirs.results])
        self._report(work.title, fmean(seconds for seconds, _ in runs), theirs, agreement)

    def replies(self) -> None:
        work, chat = Replies(self.ours, self.args.replied, self.args.sample), self.ours.encoder.chat
        until = [chat.end_of_turn, *chat.stop_texts]
        settings = {"until": until, "max_gen_toks": GREEDY.max_new_tokens, "do_sample": False}
        seconds, ours = work.run(self.ours)
        requests = [Instance("generate_until", {}, (p.text, settings), 0) for p in work.prompts]
        theirs = self._theirs("generate_until", requests, self.args.reply_batches)
        self._report(work.title, seconds, theirs, work.agreement(ours, theirs.results))

    def _theirs(self, method: str, requests: list[Any], sizes: Sequence[int]) -> Theirs:
        model, device = self.ours.spec.model, str(self.ours.device)
        loading = {"pretrained": model, "dtype": self.dtype, "device": device}
        return apart(lm_eval_at_its_best, loading, method, requests, sizes, self.args.trial)

    def _report(self, work: str, seconds: float, theirs: Theirs, agreement: str) -> None:
        rate = 2 * self.tokens @ theirs.weights / seconds
        peer = f"{theirs.seconds:.1f} s (batch {theirs.batch_size})"
        share = f"{rate / self.peak:.0%} of {self.peak / 1e12:.3g} TFLOP/s"
        ratio = f"{theirs.seconds / seconds:.1f}x"
        row([work, self.dtype, f"{seconds:.1f} s", peer, ratio, share, agreement])
        self.tokens[:] = 0


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2", help="or random:SHAPE, such as random:lfm2")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--work", nargs="+", default=["scoring", "replies"])
    parser.add_argument("--sample", action="store_true", help="use the bundled dialogues")
    parser.add_argument("--scored", type=int, default=3, help="PersonaChat dialogues")
    parser.add_argument("--replied", type=int, default=24, help="LIGHT dialogues")
    parser.add_argument("--scoring-batches", type=int, nargs="+", default=[2, 4, 8, 32])
    parser.add_argument("--reply-batches", type=int, nargs="+", default=[8, 16, 32])
    parser.add_argument("--trial", type=int, default=32, help="requests that pick the batch size")
    args = parser.parse_args(arguments)
    header("Work", "dtype", "Ours", "lm-eval", "Ratio", "Share of peak", "Agreement")
    with located(args.model) as model:
        for dtype in args.dtypes:
            match = Match(args, model, dtype)
            for work in args.work:
                getattr(match, work)()
            del match
            gc.collect()
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
