"""Replies, ranking and a MIDI step in NF4 on a 7B-shaped random model, beside vLLM if it is there.

It needs no download. Each side has a process of its own, so that each gets the whole device.
"""

import argparse
from collections.abc import Sequence
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import random_model, tuning
from benchmarks.timing import apart, header, row, timed
from benchmarks.workloads import GREEDY, Ranking, Replies, warmed_up

Results = list[tuple[float, list[Any]]]
"""The seconds and the answers, for the replies and for the ranking."""


def on_the_engine(folder: str, dialogues: int) -> tuple[Replies, Ranking, Results]:
    ours = warmed_up(folder, "bfloat16")
    replies, ranking = Replies(ours, dialogues, sample=True), Ranking(ours, dialogues, sample=True)
    return replies, ranking, [replies.run(ours), ranking.run(ours)]


def on_vllm(folder: str, replies: Replies, ranking: Ranking) -> Results:
    from vllm import LLM, SamplingParams

    peer = LLM(model=folder, dtype="bfloat16", enable_prefix_caching=True)

    def ask(prompts: Sequence[Any], **settings: int) -> tuple[float, list[Any]]:
        inputs = [{"prompt_token_ids": prompt.tolist()} for prompt in prompts]
        params = SamplingParams(temperature=0, **settings)
        return timed(lambda: peer.generate(inputs, sampling_params=params, use_tqdm=False))

    replied, said = ask([p.prompt for p in replies.prompts], max_tokens=GREEDY.max_new_tokens)
    ranked, scored = ask([item.tokens for item in ranking.items], max_tokens=1, prompt_logprobs=1)
    sums = [
        sum(found.prompt_logprobs[at][ids[at]].logprob for at in range(start, len(ids)))
        for (ids, start), found in zip(ranking.items, scored, strict=True)
    ]
    return [(replied, [found.outputs[0].text for found in said]), (ranked, sums)]


def inference(folder: str, dialogues: int) -> None:
    *works, ours = apart(on_the_engine, folder, dialogues)
    header("Work, bfloat16", "Ours")
    for work, (seconds, _) in zip(works, ours, strict=True):
        row([work.title, f"{seconds:.1f} s"])
    if not find_spec("vllm"):
        print("\nvLLM is not installed, so it is left out.")
        return
    theirs = apart(on_vllm, folder, *works)
    header("Work, bfloat16", "vLLM", "Ratio", "Agreement")
    for work, (seconds, found), (peer, answers) in zip(works, ours, theirs, strict=True):
        row([work.title, f"{peer:.1f} s", f"{peer / seconds:.1f}x", work.agreement(found, answers)])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=random_model.SHAPES, default="7b")
    parser.add_argument("--dialogues", type=int, default=64, help="for replies, and for ranking")
    args = parser.parse_args(arguments)
    with TemporaryDirectory() as folder:
        apart(random_model.save, args.shape, folder)
        inference(folder, args.dialogues)
        step = "--only training --methods midi --quantize nf4 --sample --repeats 1 --batch 4"
        tuning.main([*step.split(), "--micro-batches", "1", "4", "--model", folder])


if __name__ == "__main__":
    main()
