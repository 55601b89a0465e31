"""The engine beside lm-eval's `hf` model, on the same weights, dtype and tokens.

Our times include templating and tokenising; lm-eval is handed finished prompts or token ids.
"""

import argparse
import gc
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from benchmarks.timing import best_of, header, row, timed
from harness.adapters.hf.provider import LocalModel
from harness.local.packing import pack_weights
from harness.models.names import resolve
from harness.options import DataOptions, ModelOptions
from harness.plugins import registry
from harness.provider import Decoding, LikelihoodRequest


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
    def __init__(self, args: argparse.Namespace, dtype: str) -> None:
        self.args, self.dtype = args, dtype
        self.ours = LocalModel(resolve(args.model, ModelOptions.parse({"dtype": dtype})))
        self.peer = HFLM(self.ours.spec.model, dtype=dtype, device=str(self.ours.device))
        self.peak = matmul_peak(self.ours.dtype, self.ours.device)
        self.operations = 0
        """Ours since the last report, in products with weights. Attention is not counted."""
        model, head = self.ours.engine.model, self.peer.model.get_output_embeddings().weight.numel()
        body = self.peer.model.num_parameters(exclude_embeddings=True)
        self._count(
            model.get_input_embeddings(), body - head * (not model.config.tie_word_embeddings)
        )
        self._count(model.get_output_embeddings(), head)
        warm_up = [round_.request() for round_ in self._rounds("personachat", 1)]
        list(self.ours.reply(warm_up, Decoding(max_new_tokens=2)))
        self.operations = 0

    def _count(self, module: torch.nn.Module, weights: int) -> None:
        def add(_: object, __: object, output: torch.Tensor) -> None:
            self.operations += 2 * weights * output.shape[:-1].numel()

        module.register_forward_hook(add)

    def scoring(self) -> None:
        decoding, rounds = Decoding(), self._rounds("personachat", self.args.scored)
        questions = [LikelihoodRequest(round_.request(), round_.candidates) for round_ in rounds]
        items = [c for q in questions for c in self.ours.encoder.fit(q, 100).continuations]
        pairs = [(None, t[:start].tolist(), t[start:].tolist()) for t, start in items]
        seconds, found = timed(lambda: dict(self.ours.likelihoods(questions, decoding)))
        size, peer_seconds, theirs = self._peer_at_its_best(
            lambda part: self.peer._loglikelihood_tokens(part, disable_tqdm=True),
            pairs,
            self.args.scoring_batches,
        )
        ours = [value for index in sorted(found) for value in found[index].logprobs]
        gap = np.abs(np.array(ours) - [value for value, _ in theirs]).max()
        work = f"Hits@1 and PPL, {len(rounds)} PersonaChat turns"
        self._report(work, seconds, peer_seconds, size, f"within {gap:.1e}")

    def replies(self) -> None:
        decoding, rounds = Decoding(), self._rounds("light_unseen", self.args.replied)
        requests = [round_.request() for round_ in rounds]
        prompts = [
            self.ours.encoder.fit(LikelihoodRequest(request, ()), 100) for request in requests
        ]
        until = [self.ours.encoder.chat.end_of_turn, *self.ours.encoder.chat.stop_texts]
        settings = {"until": until, "max_gen_toks": 100, "do_sample": False}
        seconds, found = timed(lambda: dict(self.ours.reply(requests, decoding)))
        size, peer_seconds, theirs = self._peer_at_its_best(
            lambda part: self.peer.generate_until(part, disable_tqdm=True),
            [Instance("generate_until", {}, (p.text, settings), 0) for p in prompts],
            self.args.reply_batches,
        )
        ours = [found[index].text for index in sorted(found)]
        equal = sum(a == b.strip() for a, b in zip(ours, theirs, strict=True))
        work = f"Greedy replies, {len(rounds)} LIGHT turns"
        self._report(work, seconds, peer_seconds, size, f"{equal} equal")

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

    def _rounds(self, task: str, dialogues: int) -> Sequence[Any]:
        options = DataOptions(limit=dialogues, sample=self.args.sample)
        return registry.TASKS.get(task).load(options).rounds

    def _report(self, work: str, seconds: float, peer: float, size: int, agreement: str) -> None:
        share = f"{self.operations / seconds / self.peak:.0%} of {self.peak / 1e12:.3g} TFLOP/s"
        times = [f"{seconds:.1f} s", f"{peer:.1f} s (batch {size})", f"{peer / seconds:.1f}x"]
        row([work, self.dtype, *times, share, agreement])
        self.operations = 0


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2")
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
    for dtype in args.dtypes:
        match = Match(args, dtype)
        for work in args.work:
            getattr(match, work)()
        del match
        gc.collect()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
