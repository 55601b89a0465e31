"""The replies and the ranking on which the engine is timed, as requests and as their tokens."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, cycle

from benchmarks.timing import timed
from harness.adapters.engine import Continuation
from harness.adapters.hf.encoding import Encoded
from harness.adapters.hf.provider import LocalModel
from harness.dialogue import Round
from harness.models.names import resolve
from harness.options import DataOptions, ModelOptions
from harness.plugins import registry
from harness.provider import Decoding, LikelihoodRequest

GREEDY = Decoding()


def rounds_of(task: str, dialogues: int, sample: bool) -> Sequence[Round]:
    """A bundled sample is repeated as often as it takes, under instructions that start apart."""
    found = registry.TASKS.get(task).load(DataOptions(limit=dialogues, sample=sample)).dialogues
    copies = (
        replace(dialogue, id=f"copy {n}", instruction=f"Scene {n}. {dialogue.instruction}")
        for n, dialogue in zip(range(len(found), dialogues), cycle(found))
    )
    return [round_ for dialogue in chain(found, copies) for round_ in dialogue.rounds()]


def warmed_up(model: str, dtype: str) -> LocalModel:
    ours = LocalModel(resolve(model, ModelOptions.parse({"dtype": dtype})))
    requests = [round_.request() for round_ in rounds_of("personachat", 1, sample=True)]
    list(ours.reply(requests, Decoding(max_new_tokens=2)))
    return ours


class Replies:
    """Greedy replies to LIGHT turns."""

    def __init__(self, ours: LocalModel, dialogues: int, sample: bool) -> None:
        self.requests = [r.request() for r in rounds_of("light_unseen", dialogues, sample)]
        self.title = f"Greedy replies, {len(self.requests)} LIGHT turns"
        self.prompts: list[Encoded] = [
            ours.encode(LikelihoodRequest(request, ()), GREEDY) for request in self.requests
        ]

    def run(self, ours: LocalModel) -> tuple[float, list[str]]:
        seconds, found = timed(lambda: dict(ours.reply(self.requests, GREEDY)))
        return seconds, [found[index].text for index in sorted(found)]

    @staticmethod
    def agreement(ours: Sequence[str], theirs: Sequence[str]) -> str:
        return f"{sum(a == b.strip() for a, b in zip(ours, theirs, strict=True))} equal"


class Ranking:
    """The log-likelihoods of the twenty candidates of PersonaChat turns."""

    def __init__(self, ours: LocalModel, dialogues: int, sample: bool) -> None:
        rounds = rounds_of("personachat", dialogues, sample)
        self.requests = [LikelihoodRequest(r.request(), r.candidates) for r in rounds]
        self.title = f"Hits@1 and PPL, {len(rounds)} PersonaChat turns"
        self.items: list[Continuation] = [
            item for request in self.requests for item in ours.encode(request, GREEDY).continuations
        ]

    def run(self, ours: LocalModel) -> tuple[float, list[float]]:
        seconds, found = timed(lambda: dict(ours.likelihoods(self.requests, GREEDY)))
        return seconds, [value for index in sorted(found) for value in found[index].logprobs]

    @staticmethod
    def agreement(ours: Sequence[float], theirs: Sequence[float]) -> str:
        return f"within {max(abs(a - b) for a, b in zip(ours, theirs, strict=True)):.1e}"
