"""The conversation loop: advances live dialogues together, a round at a time.

A dialogue's state is its samples, so a loop that was stopped goes on from where they end.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from harness.dialogue import Request, Speaker, describe
from harness.errors import RunError
from harness.metric import Case
from harness.metric.transcript import Conversation, by_dialogue, transcript
from harness.models.reasoning import replies
from harness.provider import Decoding, Replier, Reply, SupportsPrefixCache, UserPolicy
from harness.simulation.user import ModelUser

_TOKENS_AROUND_TURNS = 12
"""What a chat template adds to a round, roughly."""


class NewTurn(NamedTuple):
    case: Case
    speaker: Speaker
    reply: Reply


@dataclass(frozen=True)
class ConversationLoop:
    agent: Replier
    decoding: Decoding
    user: UserPolicy | None
    """It speaks for the user in every dialogue that has no script."""

    def run(self, cases: Sequence[Case]) -> Iterator[NewTurn]:
        """Yield each new turn. The caller stores it in its sample before taking the next."""
        unfinished = [talk for talk in by_dialogue(cases) if talk[-1].sample.awaits_reply]
        for batch in self._batches(unfinished):
            yield from self._advance(batch)

    def _batches(self, talks: Sequence[Conversation]) -> Iterator[list[Conversation]]:
        """As many dialogues at a time as local models can cache at full length."""
        batch: list[Conversation] = []
        taken = 0.0
        for talk in talks:
            share = self._memory_share(talk)
            if batch and taken + share > 1:
                yield batch
                batch, taken = [], 0.0
            batch.append(talk)
            taken += share
        if batch:
            yield batch

    def _memory_share(self, talk: Conversation) -> float:
        first, user = talk[0].round.request(), self.user
        sides, user_tokens = [(self.agent, first)], Decoding().max_new_tokens
        if isinstance(user, ModelUser):
            user_tokens = user.decoding.max_new_tokens
            if user.model is not self.agent or user.instructions is not None:
                sides.append((user.model, user.prompt(first)))
        growth = (self.decoding.max_new_tokens + user_tokens + _TOKENS_AROUND_TURNS) * len(talk)
        return sum(
            model.memory_share(request, growth)
            for model, request in sides
            if isinstance(model, SupportsPrefixCache)
        )

    def _advance(self, batch: Sequence[Conversation]) -> Iterator[NewTurn]:
        agent, user = cached(self.agent), self.user
        if isinstance(user, ModelUser):
            user = replace(user, model=agent if user.model is self.agent else cached(user.model))
        for index in range(max(map(len, batch))):
            batch = [talk for talk in batch if index < len(talk)]
            for talk in batch if index else ():
                if (ended := talk[index - 1].sample.failure) and talk[index].sample.awaits_reply:
                    yield NewTurn(talk[index], "agent", Reply("", failure=ended))
            for case, reply in _user_turns(user, _waiting(batch, index)):
                yield NewTurn(case, "user", reply._replace(failure=_fault(reply, index + 1)))
            due = _waiting(batch, index)
            answers = replies(agent, [case.round.request() for case in due], self.decoding)
            for case, reply in _each(due, answers):
                yield NewTurn(case, "agent", reply)


def cached(model: Replier) -> Replier:
    """The model with a prefix cache for its conversations, if it can keep one."""
    return model.live() if isinstance(model, SupportsPrefixCache) else model


def user_request(case: Case) -> Request:
    """The conversation before the user's turn of this round."""
    return replace(case.round.request(), history=case.round.history[:-1])


def _waiting(batch: Sequence[Conversation], index: int) -> list[Case]:
    """Each dialogue's round at `index`, with its history so far, if it has no reply yet."""
    waiting = []
    for talk in batch:
        if (case := talk[index]).sample.awaits_reply:
            dialogue = replace(case.round.dialogue, turns=transcript(talk[: index + 1]))
            waiting.append(Case(replace(case.round, dialogue=dialogue), case.sample))
    return waiting


def _user_turns(user: UserPolicy | None, cases: Sequence[Case]) -> Iterator[tuple[Case, Reply]]:
    silent = [case for case in cases if case.round.position and not case.sample.user]
    yield from ((case, Reply(line)) for case in silent if (line := case.round.scripted))
    if user and (unscripted := [case for case in silent if not case.round.scripted]):
        yield from _each(unscripted, user.user_turns([user_request(case) for case in unscripted]))


def _each(
    cases: Sequence[Case], answers: Iterator[tuple[int, Reply]]
) -> Iterator[tuple[Case, Reply]]:
    waiting = dict(enumerate(cases))
    for index, reply in answers:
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
