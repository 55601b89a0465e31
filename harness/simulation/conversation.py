"""Advances dialogues together, a round at a time, from wherever their samples have got to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.dialogue import Request, Speaker, describe
from harness.errors import RunError
from harness.metric import Case
from harness.models.reasoning import replies
from harness.provider import Decoding, Replier, Reply, SupportsPrefixCache, Unanswered
from harness.simulation.dataset import by_dialogue, played
from harness.simulation.user import CUE, Simulator

_TOKENS_AROUND_TURNS = 12
"""What a chat template adds to a round, roughly."""

Talk = list[Case]
"""The rounds of one dialogue."""


class Said(NamedTuple):
    case: Case
    speaker: Speaker
    reply: Reply


@dataclass(frozen=True)
class Conversations:
    agent: Replier
    decoding: Decoding
    simulator: Simulator

    def run(self, cases: Sequence[Case]) -> Iterator[Said]:
        """The caller stores each turn in its sample, which is where the next one is read from."""
        unfinished = [talk for talk in by_dialogue(cases) if talk[-1].sample.awaits_reply]
        for cohort in self._cohorts(unfinished):
            yield from self._advance(cohort)

    def _cohorts(self, talks: Sequence[Talk]) -> Iterator[list[Talk]]:
        """As many dialogues at a time as local models have the memory for, at full length."""
        user = self.simulator
        each = self.decoding.max_new_tokens + user.decoding.max_new_tokens + _TOKENS_AROUND_TURNS
        cohort: list[Talk] = []
        taken = 0.0
        for talk in talks:
            first = talk[0].round
            sides = [(self.agent, first.request())]
            if user.model is not self.agent or user.instructions is not None:
                sides.append((user.model, user.request(first)))
            share = sum(
                model.memory_share(request, each * len(talk))
                for model, request in sides
                if isinstance(model, SupportsPrefixCache)
            )
            if cohort and taken + share > 1:
                yield cohort
                cohort, taken = [], 0.0
            cohort.append(talk)
            taken += share
        if cohort:
            yield cohort

    def _advance(self, cohort: Sequence[Talk]) -> Iterator[Said]:
        simulator, agent = self.simulator, live(self.agent)
        user = agent if simulator.model is self.agent else live(simulator.model)
        for index in range(simulator.key.rounds):
            for talk in cohort if index else ():
                if (ended := talk[index - 1].sample.failure) and talk[index].sample.awaits_reply:
                    yield Said(talk[index], "agent", Reply("", failure=ended))

            for case, reply in self._ask_user(user, cohort, index):
                yield Said(case, "user", reply._replace(failure=_fault(reply, index + 1)))

            due = _due(cohort, index)
            requests = [case.round.request() for case in due]
            for case, reply in _ask(agent, due, requests, self.decoding):
                yield Said(case, "agent", reply)

    def _ask_user(
        self, user: Replier, cohort: Sequence[Talk], index: int
    ) -> Iterator[tuple[Case, Reply]]:
        """A turn that a working server will not give ends its own dialogue, and not the run."""
        decoding = self.simulator.decoding
        while due := [c for c in _due(cohort, index) if c.round.position and not c.sample.user]:
            try:
                yield from _ask(user, due, [self.simulator.request(c.round) for c in due], decoding)
            except Unanswered as error:
                case = due[error.index]
                # If the server is down, this raises too, and the run stops where it can resume.
                [(_, probe)] = user.reply([Request(case.round.key, "", (CUE,))], decoding)
                yield case, Reply("", failure=error.reason, usage=probe.usage)


def live(model: Replier) -> Replier:
    """The model, with a memory of its conversations if it can keep one."""
    return model.live() if isinstance(model, SupportsPrefixCache) else model


def _due(cohort: Sequence[Talk], index: int) -> list[Case]:
    return [played(talk)[index] for talk in cohort if talk[index].sample.awaits_reply]


def _ask(
    model: Replier, cases: Sequence[Case], requests: Sequence[Request], decoding: Decoding
) -> Iterator[tuple[Case, Reply]]:
    waiting = dict(enumerate(cases))
    for index, reply in replies(model, requests, decoding):
        yield waiting.pop(index), reply
    if waiting:
        raise RunError(f"Nothing came back for {describe(waiting.popitem()[1].round.key)}.")


def _fault(reply: Reply, round_: int) -> str | None:
    if reply.failure:
        return f"The simulated user failed in round {round_}. {reply.failure}"
    if reply.refused or not reply.text.strip():
        what = "refused to speak" if reply.refused else "said nothing"
        return f"The simulated user {what} in round {round_}."
    return None
