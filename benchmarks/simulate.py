"""`simulate` beside transformers' `generate` on the whole history at each turn.

One model plays both sides greedily, with the same dialogues in one batch. Our time is the whole
run, with its folder and metrics; neither time includes loading the weights.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.timing import header, row, timed
from harness.adapters.hf.provider import LocalModel
from harness.dialogue import Request
from harness.evaluation.execute import execute
from harness.evaluation.plan import make_plan
from harness.models.names import resolve
from harness.options import SimulateOptions
from harness.plugins import registry
from harness.provider import Decoding, Identity, Job, LikelihoodRequest, Reply
from harness.simulation.user import open_simulator


class WholeHistory:
    """The same prompts and stops as `local`, through a left-padded `generate`."""

    def __init__(self, local: LocalModel) -> None:
        self.local, self.model = local, local.load_model()

    def identity(self) -> Identity:
        return self.local.identity()

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        stops = self.local.stops
        prompts = [
            self.local.encode(LikelihoodRequest(r, ()), decoding).prompt.tolist() for r in requests
        ]
        width, pad = max(map(len, prompts)), min(stops.ids)
        ids = [[pad] * (width - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        output = self.model.generate(
            torch.tensor(ids, device=self.model.device),
            attention_mask=torch.tensor(mask, device=self.model.device),
            max_new_tokens=decoding.max_new_tokens,
            do_sample=False,
            eos_token_id=sorted(stops.ids),
            pad_token_id=pad,
        )
        for index, new in enumerate(output[:, width:].tolist()):
            end = next((n for n in range(1, len(new)) if stops.reached(new[:n])), len(new))
            yield index, stops.reply(new[:end], truncated=False)


def converse(model: Any, task: str, options: SimulateOptions) -> list[tuple[str | None, ...]]:
    """Each round's two turns, with `model` on both sides."""
    name, chosen = options.user or "", registry.TASKS.get(task)
    job = Job(task, chosen, chosen.load(options), options)
    simulator = open_simulator(job, options, name, model)
    job = replace(job, dataset=job.dataset.simulated(options.rounds))
    with tempfile.TemporaryDirectory() as folder:
        where = options.model_copy(update={"out": Path(folder)})
        run = execute(make_plan(name, job, model, where, simulator))
        return [(sample.user, sample.response) for sample in run.samples.values()]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2")
    parser.add_argument("--task", default="topdial")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--sample", action="store_true", help="use the bundled dialogues")
    parser.add_argument("--dialogues", type=int, default=4, help="also the batch size")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=40, help="most in a turn")
    args = parser.parse_args(arguments)
    options = SimulateOptions(
        user=args.model,
        dtype=args.dtype,
        sample=args.sample,
        limit=args.dialogues,
        rounds=args.rounds,
        max_new_tokens=args.tokens,
        user_max_tokens=args.tokens,
        temperature=0,
        user_temperature=0,
        metrics="dist1",
    )
    ours = LocalModel(resolve(args.model, options))
    peer = WholeHistory(ours)
    warm_up = options.model_copy(update={"rounds": 1, "max_new_tokens": 2, "user_max_tokens": 2})
    for model in (ours, peer):
        converse(model, args.task, warm_up)
    seconds, found = timed(lambda: converse(ours, args.task, options))
    peer_seconds, theirs = timed(lambda: converse(peer, args.task, options))
    equal = sum(a == b for a, b in zip(found, theirs, strict=True))
    header("Work", "dtype", "Ours", "generate", "Ratio", "Equal rounds")
    work = f"{args.dialogues} {args.task} dialogues, {args.rounds} rounds, {args.tokens} tokens"
    times = [f"{seconds:.1f} s", f"{peer_seconds:.1f} s", f"{peer_seconds / seconds:.1f}x"]
    row([work, args.dtype, *times, f"{equal} of {len(found)}"])


if __name__ == "__main__":
    main()
