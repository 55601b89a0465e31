"""Single-pass MIDI beside the paper's padded rounds and beside FT, in training and evaluation."""

import argparse
import gc
import resource
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks.timing import apart, best_of, header, row, timed
from harness.adapters.engine.tree import Tree
from harness.adapters.tuning.examples import make_examples
from harness.adapters.tuning.lora import add_adapters
from harness.adapters.tuning.loss import make_runner, summed_loss
from harness.adapters.tuning.settings import Tuning
from harness.adapters.tuning.trainer import TrainableBase
from harness.local.device import choose_device, configure_kernels
from harness.local.upcasting import upcast_products
from harness.models.names import open_model, resolve
from harness.options import DataOptions, LoadOptions
from harness.plugins import registry
from harness.provider import Decoding, Job, LikelihoodRequest
from harness.training import api
from harness.training.api import TrainOptions
from tests.tuning.oracle import RoundByRound, spans_of

TASK = "light_unseen"
METHODS = {"rounds": "MIDI, padded rounds", "midi": "MIDI, one pass", "ft": "FT"}


class Step(NamedTuple):
    seconds: float
    tokens: int
    gigabytes: float


def job_for(args: argparse.Namespace, dialogues: int) -> Job:
    task, options = registry.TASKS.get(TASK), DataOptions(limit=dialogues, sample=args.sample)
    return Job(TASK, task, task.load(options), options)


def train_step(args: argparse.Namespace, method: str, size: int) -> Step:
    """One optimiser step over the global batch, in passes of `size` dialogues."""
    options = LoadOptions(dtype=args.dtype, quantize=args.quantize)
    base = TrainableBase(resolve(args.model, options), "ft" if method == "ft" else "midi")
    dialogues, tuning = job_for(args, args.batch).dataset.dialogues, Tuning(max_rounds=100)
    examples: Sequence[Any] = make_examples(dialogues, base, tuning)
    tokens = sum(len(Tree.of([target.tokens for target in e.targets])) for e in examples)
    model, on_gpu = base.load_model(), base.device.type == "cuda"
    loss: Callable[[Any], Any]
    if method == "rounds":
        loss = RoundByRound(model, dropout=tuning.dropout).summed_loss
        tokenizer = base.encoder.vocabulary.tokenizer
        chatml = "<|im_start|>" in base.encoder.chat.source
        examples = [spans_of(dialogue, tokenizer, chatml) for dialogue in dialogues]
    else:
        add_adapters(model, base.method, tuning)
        loss = partial(summed_loss, make_runner(model))
    optimizer = torch.optim.AdamW([p for p in model.train().parameters() if p.requires_grad], 2e-5)

    def step(batch: Sequence[Any]) -> None:
        for start in range(0, len(batch), size):
            with torch.autocast(base.device.type, base.dtype, base.dtype != torch.float32):
                value = loss(batch[start : start + size])
            value.backward()
        optimizer.step()
        optimizer.zero_grad()
        value.item()

    configure_kernels()
    with upcast_products(base.device, base.dtype):
        step(examples if on_gpu else examples[:1])
        seconds = best_of(args.repeats, lambda: step(examples))
    if on_gpu:
        return Step(seconds, tokens, torch.cuda.max_memory_allocated() / 1e9)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Step(seconds, tokens, peak * (1 if sys.platform == "darwin" else 1024) / 1e9)


def isolated(args: argparse.Namespace, method: str, size: int) -> Step | None:
    """A step with a peak of memory that is its own. None if it does not fit the GPU."""
    if choose_device(None).type == "cpu":
        return apart(train_step, args, method, size)
    forget()
    try:
        return train_step(args, method, size)
    except torch.OutOfMemoryError:
        return None


def forget() -> None:
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def training(args: argparse.Namespace) -> None:
    title = f"A step of {args.batch} LIGHT dialogues, {args.dtype}"
    title += " on NF4 weights" if args.quantize == "nf4" else ""
    header(title, "Dialogues a pass", "Time", "Tokens a second", "Peak memory")
    for size in args.micro_batches:
        for method in args.methods:
            if step := isolated(args, method, size):
                speed = f"{step.tokens / step.seconds:,.0f}"
                cells = [f"{step.seconds:.2f} s", speed, f"{step.gigabytes:.1f} GB"]
            else:
                cells = ["", "", "out of memory"]
            row([METHODS[method], size, *cells])


def evaluation(args: argparse.Namespace) -> None:
    """An adapter that has hardly moved says what its base says, so both do the same work."""
    job, options = job_for(args, args.evaluated), LoadOptions(dtype=args.dtype, quantize="none")
    requests = [round_.request() for round_ in job.dataset.rounds]
    questions = [LikelihoodRequest(r.request(), (r.reference or "",)) for r in job.dataset.rounds]
    decoding = Decoding(max_new_tokens=args.new_tokens)
    with tempfile.TemporaryDirectory() as folder:
        brief = {"sample": True, "limit": 1, "max_steps": 1, "out": Path(folder)}
        training = TrainOptions.parse(brief | LoadOptions.given_in(options))
        api.train(TASK, f"midi-{args.model}", training)
        forget()
        models: list[Any] = [open_model(resolve(n, options), job) for n in (args.model, folder)]
        for model in models:
            list(model.reply(requests[:2], Decoding(max_new_tokens=2)))
    header(f"{len(requests)} LIGHT turns, {args.dtype}", "Base", "MIDI", "Ratio")
    for name, work in {
        "Perplexity": lambda model: list(model.likelihoods(questions, decoding)),
        "Greedy replies": lambda model: list(model.reply(requests, decoding)),
    }.items():
        # By turns, so that a drift in the machine's speed falls on both.
        times = [[timed(partial(work, m))[0] for m in models] for _ in range(args.repeats + 1)]
        base, midi = map(min, zip(*times, strict=True))
        row([name, f"{base:.2f} s", f"{midi:.2f} s", f"{midi / base:.2f}"])


def main(arguments: Sequence[str] | None = None) -> None:
    parts = {"training": training, "evaluation": evaluation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--model", default="smollm2")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--quantize", choices=["none", "nf4"], default="none", help="In training.")
    parser.add_argument("--sample", action="store_true", help="Use the bundled dialogues.")
    parser.add_argument("--batch", type=int, default=8, help="Dialogues in a step.")
    parser.add_argument("--micro-batches", type=int, nargs="+", default=[4])
    parser.add_argument("--methods", choices=METHODS, nargs="+", default=list(METHODS))
    parser.add_argument("--evaluated", type=int, default=6, help="Dialogues to evaluate.")
    parser.add_argument("--new-tokens", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args(arguments)
    for name, part in parts.items():
        if args.only in (None, name):
            part(args)


if __name__ == "__main__":
    main()
