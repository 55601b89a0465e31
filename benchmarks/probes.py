"""Probing every round of one long conversation, beside transformers' `generate` on each fork.

`generate` is timed on forks spread evenly over the rounds, and its time is scaled up to all of
them. Both sides decode greedily in float32, and neither time includes loading the weights.
"""

import argparse
from collections.abc import Sequence
from itertools import cycle, islice

from benchmarks.simulate import WholeHistory
from benchmarks.timing import header, row, timed
from harness.character.task import conversations
from harness.dialogue import Dialogue, Request, Turn
from harness.models.names import open_model, resolve
from harness.options import RunOptions
from harness.plugins.job import load_job
from harness.provider import Decoding


def forks(rounds: int, options: RunOptions) -> list[Request]:
    """The bundled character's probes in its small talk, with lines of its sheet as replies."""
    talk = next(d for d in conversations(options, rounds).dialogues if d.id == "small_talk")
    assert talk.live
    said = islice(cycle(line for line in talk.sheet.splitlines() if len(line) > 40), rounds)
    pairs = zip(talk.live.script, said, strict=True)
    turns = [t for line, reply in pairs for t in (Turn("user", line), Turn("agent", reply[:120]))]
    questions = [q for fact in talk.character.facts if not fact.told_in for q in fact.ask]
    held = Dialogue(talk.id, talk.instruction, tuple(turns))
    return [round_.fork(question) for round_ in held.rounds() for question in questions]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2")
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--tokens", type=int, default=16, help="most in an answer")
    parser.add_argument("--sampled", type=int, default=8, help="forks that `generate` is timed on")
    args = parser.parse_args(arguments)
    options = RunOptions(sample=True, dtype="float32")
    model = open_model(resolve(args.model, options), load_job("character", options))
    plain, decoding = WholeHistory(model), Decoding(max_new_tokens=args.tokens)
    requests = forks(args.rounds, options)
    sample = [(2 * n + 1) * len(requests) // (2 * args.sampled) for n in range(args.sampled)]
    list(model.reply(requests[:1], Decoding(max_new_tokens=1)))  # loads and warms up
    ours, replies = timed(lambda: dict(model.reply(requests, decoding)))
    theirs, expected = timed(
        lambda: [next(plain.reply([requests[i]], decoding))[1] for i in sample]
    )
    theirs *= len(requests) / len(sample)
    equal = sum(replies[i].text == reply.text for i, reply in zip(sample, expected, strict=True))
    header("Forks", "Engine, s", f"`generate`, s (from {len(sample)})", "Speed-up", "Equal replies")
    speed_up = f"{theirs / ours:.1f}x"
    row([len(requests), f"{ours:.1f}", f"{theirs:.0f}", speed_up, f"{equal} of {len(sample)}"])


if __name__ == "__main__":
    main()
