"""The engine beside lm-eval's `hf` model, on the same weights, dtype and tokens.

Our times include templating and tokenising; lm-eval is handed finished prompts or token ids.
"""

import argparse
import gc
import logging
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.random_model import located
from benchmarks.timing import best_of, header, row, timed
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


class Match:
    def __init__(self, args: argparse.Namespace, model: str, dtype: str) -> None:
        self.args, self.dtype, self.ours = args, dtype, warmed_up(model, dtype)
        self.peer = HFLM(self.ours.spec.model, dtype=dtype, device=str(self.ours.device))
        self.peak = matmul_peak(self.ours.dtype, self.ours.device)
        self.operations = 0
        """Ours since the last report, in products with weights. Attention is not counted."""
        ours, theirs = self.ours.engine.model, self.peer.model
        body = text_tower(theirs)[1].num_parameters(exclude_embeddings=True)
        self._count(ours.get_input_embeddings(), body)
        self._count(ours.get_output_embeddings(), theirs.get_output_embeddings().weight.numel())

    def _count(self, module: torch.nn.Module, weights: int) -> None:
        def add(_: object, __: object, output: torch.Tensor) -> None:
            self.operations += 2 * weights * output.shape[:-1].numel()

        module.register_forward_hook(add)

    def scoring(self) -> None:
        work = Ranking(self.ours, self.args.scored, self.args.sample)
        # Ours ends in seconds, too soon for one run to even out the machine's noise.
        runs = [work.run(self.ours) for _ in range(_RANKINGS)]
        seconds, ours = fmean(seconds for seconds, _ in runs), runs[0][1]
        self.operations //= _RANKINGS
        size, peer_seconds, theirs = self._peer_at_its_best(
            lambda part: self.peer._loglikelihood_tokens(part, disable_tqdm=True),
            [(None, ids[:start].tolist(), ids[start:].tolist()) for ids, start in work.items],
            self.args.scoring_batches,
        )
        agreement = work.agreement(ours, [value for value, _ in theirs])
        self._report(work.title, seconds, peer_seconds, size, agreement)

    def replies(self) -> None:
        work, chat = Replies(self.ours, self.args.replied, self.args.sample), self.ours.encoder.chat
        until = [chat.end_of_turn, *chat.stop_texts]
        settings = {"until": until, "max_gen_toks": GREEDY.max_new_tokens, "do_sample": False}
        seconds, ours = work.run(self.ours)
        size, peer_seconds, theirs = self._peer_at_its_best(
            lambda part: self.peer.generate_until(part, disable_tqdm=True),
            [Instance("generate_until", {}, (p.text, settings), 0) for p in work.prompts],
            self.args.reply_batches,
        )
        self._report(work.title, seconds, peer_seconds, size, work.agreement(ours, theirs))

    def _peer_at_its_best(
        self, work: Callable[[list[Any]], list[Any]], requests: list[Any], sizes: Sequence[int]
    ) -> tuple[int, float, list[Any]]:
        """Pick the batch size on an even spread of the requests, then time all of them with it."""

        def attempt(size: int, part: list[Any]) -> tuple[float, list[Any]]:
            torch.cuda.empty_cache()
            self.peer.batch_size_per_gpu = size
            return timed(lambda: work(part))

        spread = np.linspace(0, len(requests) - 1, min(self.args.trial, len(requests)), dtype=int)
        trial = [requests[index] for index in spread]
        best = sizes[0] if len(sizes) == 1 else min(sizes, key=lambda s: attempt(s, trial)[0])
        return best, *attempt(best, requests)

    def _report(self, work: str, seconds: float, peer: float, size: int, agreement: str) -> None:
        share = f"{self.operations / seconds / self.peak:.0%} of {self.peak / 1e12:.3g} TFLOP/s"
        times = [f"{seconds:.1f} s", f"{peer:.1f} s (batch {size})", f"{peer / seconds:.1f}x"]
        row([work, self.dtype, *times, share, agreement])
        self.operations = 0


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
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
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
