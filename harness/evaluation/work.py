"""Gets from the provider and the scorers whatever the samples still lack."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from harness.dialogue import Request, RoundKey, Turn, describe
from harness.errors import InputError, RunError
from harness.evaluation.plan import Plan
from harness.judging.asking import keep_to_one_judge
from harness.metric import Case, RemoteScorer, Scorer
from harness.metric.sample import Sample
from harness.metric.transcript import with_transcripts
from harness.metric.verdict import StoredVerdict, Verdict
from harness.models.reasoning import replies, separate, without_reasoning
from harness.plugins import registry
from harness.provider import (
    LikelihoodRequest,
    Likelihoods,
    LikelihoodScorer,
    Ranker,
    Remote,
    Replier,
    Reply,
    Usage,
)
from harness.simulation.conversation import ConversationLoop
from harness.simulation.user import ModelUser
from harness.store.journal import ask_for_missing
from harness.store.reader import Run
from harness.store.writer import RunWriter
from harness.util.lazy import Mapped

log = logging.getLogger(__name__)

_PROBES = "Probes"


def lacks_likelihoods(plan: Plan, case: Case) -> bool:
    return len(case.sample.candidate_logprobs or ()) < len(plan.continuations(case.round))


def lacks_verdict(key: str, case: Case) -> bool:
    return case.sample.failure is None and case.sample.verdict(key).state == "open"


def corrections(sample: Sample) -> dict[str, object]:
    """The fields that change in a stored sample whose turns still hold their reasoning."""
    fields: dict[str, object] = {}
    if sample.user and sample.user_reasoning is None:
        user, reasoning = separate(sample.user)
        if reasoning is not None:
            fields |= {"user": user, "user_reasoning": reasoning}
    if sample.response and sample.reasoning is None:
        reply = without_reasoning(Reply(sample.response))
        if reply.reasoning is not None:
            response = None if reply.failure else reply.text
            fields |= {"response": response, "reasoning": reply.reasoning, "failure": reply.failure}
    return fields


class Worker:
    """Runs a plan's stages, storing each result as it arrives."""

    def __init__(self, plan: Plan, writer: RunWriter) -> None:
        self.plan, self.writer, self.progress = plan, writer, plan.job.progress
        pairs = zip(plan.job.dataset.rounds, writer.samples, strict=True)
        self.cases = [Case(round_, sample) for round_, sample in pairs]

    def complete(self) -> None:
        plan = self.plan
        self._correct_stored()
        scorers = plan.scorers
        for scorer in scorers.values():
            lacks = partial(lacks_verdict, scorer.key)
            if isinstance(scorer, RemoteScorer) and any(map(lacks, self.cases)):
                scorer.reach()
        with plan.replicas or nullcontext():  # their memory is free again before scorers load
            self._ask_model()
        for name, scorer in scorers.items():
            self._get_verdicts(name, scorer)

    def _correct_stored(self) -> None:
        changes = [(sample, fields) for _, sample in self.cases if (fields := corrections(sample))]
        if not changes:
            return
        self._refuse_stale_metrics()
        live = {round_.dialogue.id for round_, _ in self.cases if round_.dialogue.live}
        changed = live & {sample.dialogue_id for sample, _ in changes}
        keys = {sample.key for sample, _ in changes}
        for _, sample in self.cases:  # in a simulation, later verdicts saw the turn as history
            if sample.verdicts and (sample.key in keys or sample.dialogue_id in changed):
                outdated = {f"{key}, with reasoning": v for key, v in sample.verdicts.items()}
                self.writer.record(sample, verdicts=outdated)
        for sample, fields in changes:
            self.writer.record(sample, **fields)
        log.warning("Reasoning was taken out of %d stored turns before scoring.", len(changes))

    def _refuse_stale_metrics(self) -> None:
        """Raise if results that were measured on the reasoning would stand beside the new ones."""
        run, known = Run(self.writer.path), registry.METRICS.all()
        kept = run.results.metrics.keys() - self.plan.metrics.keys() if run.finished else ()
        if stale := sorted(name for name in kept if name in known and known[name].needs == "reply"):
            raise InputError(
                f"The replies in {run.path} hold reasoning, which its results for "
                f"{', '.join(stale)} took in. Measure those again too, or choose another --out."
            )

    def _ask_model(self) -> None:
        plan, provider = self.plan, self.plan.provider
        if isinstance(provider, Remote) and isinstance(provider, LikelihoodScorer):
            # If the server cannot give them, that shows before replies are paid for.
            self._get_likelihoods(provider)
        if isinstance(provider, Replier):
            self._converse(provider)
            self._reply(plan.replicas or provider)
            self._fork(plan.replicas or provider)
        if plan.needs("ranking") and isinstance(provider, Ranker):
            self._rank(plan.replicas or provider)
        if isinstance(provider, LikelihoodScorer):
            self._get_likelihoods(plan.replicas or provider)

    def _reply(self, provider: Replier) -> None:
        for case, reply in self._stage(
            "Replies",
            self.plan.awaits_reply,
            lambda todo: replies(provider, Mapped(_request, todo), self.plan.decoding),
        ):
            self._record_reply(case, reply)

    def _converse(self, agent: Replier) -> None:
        """Hold the live dialogues. Afterwards their cases have the transcripts as histories."""
        user = self.plan.simulator and self.plan.simulator.policy
        live = [case for case in self.cases if case.round.dialogue.live]
        if left := sum(case.sample.awaits_reply for case in live):
            for model in (agent, user.model if isinstance(user, ModelUser) else user):
                if isinstance(model, Remote):
                    model.reach()
            loop = ConversationLoop(agent, self.plan.decoding, user or None)
            with self.progress("Rounds", left) as advance:
                for case, speaker, reply in loop.run(live):
                    (self._record_reply if speaker == "agent" else self._record_user)(case, reply)
                    advance(not case.sample.awaits_reply)
        self.cases = with_transcripts(self.cases) if live else self.cases

    def _fork(self, provider: Replier) -> None:
        def ask(todo: Sequence[Case]) -> Iterator[tuple[int, tuple[str, Reply]]]:
            forks = [(at, line) for at, case in enumerate(todo) for line in plan.open_forks(case)]
            requests = [todo[at].round.fork(line) for at, line in forks]
            for index, reply in replies(provider, requests, plan.decoding):
                yield forks[index][0], (forks[index][1], reply)

        def ask_in_order(todo: Sequence[Case]) -> Iterator[tuple[int, tuple[str, Reply]]]:
            while due := [(at, ls[0]) for at, c in enumerate(todo) if (ls := plan.open_forks(c))]:
                requests = [_follow_up(todo[at], line) for at, line in due]
                answers = dict(replies(provider, requests, plan.decoding))
                yield from ((at, (line, answers[index])) for index, (at, line) in enumerate(due))

        if (plan := self.plan).needs("forks"):
            for case, (line, reply) in self._stage(
                _PROBES,
                lambda case: bool(plan.open_forks(case)),
                ask_in_order if plan.keeps_history else ask,
            ):
                answer = {line: None if reply.failure else reply.text}
                self._record(case, reply, forks=(case.sample.forks or {}) | answer)

    def _rank(self, provider: Ranker) -> None:
        for case, scores in self._stage(
            "Ranking",
            lambda case: bool(case.round.candidates) and case.sample.candidate_scores is None,
            lambda todo: provider.rank(Mapped(_ranking_request, todo)),
        ):
            _require_numbers(case, scores, len(case.round.candidates))
            self.writer.record(case.sample, candidate_scores=scores)

    def _get_likelihoods(self, provider: LikelihoodScorer) -> None:
        plan, request = self.plan, self.plan.likelihood_request
        for case, found in self._stage(
            "Likelihoods",
            partial(lacks_likelihoods, plan),
            lambda todo: provider.likelihoods(Mapped(request, [r for r, _ in todo]), plan.decoding),
        ):
            _require_numbers(case, found.logprobs, len(plan.continuations(case.round)))
            self._record(
                case, found, candidate_logprobs=found.logprobs, candidate_tokens=found.tokens
            )

    def _get_verdicts(self, label: str, scorer: Scorer) -> None:
        key, samples = scorer.key, {sample.key: sample for _, sample in self.cases}

        def store(at: RoundKey, verdict: Verdict | StoredVerdict) -> None:
            stored = verdict.stored() if isinstance(verdict, Verdict) else verdict
            self.writer.record(samples[at], verdicts=(samples[at].verdicts or {}) | {key: stored})

        def ask() -> Iterator[tuple[RoundKey, Verdict | StoredVerdict]]:
            for case, verdict in self._stage(label, partial(lacks_verdict, key), scorer.verdicts):
                yield case.sample.key, verdict

        keep_to_one_judge(samples, ask, lambda at: samples[at].verdict(key), store)

    def _record_reply(self, case: Case, reply: Reply) -> None:
        fields: dict[str, object] = {"response": reply.text, "cut_short": reply.cut_short}
        if reply.failure:
            fields = {"failure": reply.failure}
        if reply.reasoning or case.sample.reasoning:
            fields["reasoning"] = reply.reasoning
        self._record(case, reply, **fields)

    def _record_user(self, case: Case, reply: Reply) -> None:
        fields: dict[str, object] = {"failure": reply.failure} if reply.failure else {}
        if reply.reasoning or case.sample.user_reasoning:
            fields["user_reasoning"] = reply.reasoning
        if reply.usage:
            fields["user_usage"] = Usage.total([case.sample.user_usage, reply.usage])
        self.writer.record(case.sample, user=None if reply.failure else reply.text, **fields)

    def _record(self, case: Case, answer: Reply | Likelihoods, **fields: object) -> None:
        sample = case.sample
        if answer.usage:
            fields["usage"] = Usage.total([sample.usage, answer.usage])
        self.writer.record(sample, truncated=answer.truncated or sample.truncated, **fields)

    def _stage[T](
        self,
        label: str,
        pending: Callable[[Case], bool],
        work: Callable[[Sequence[Case]], Iterator[tuple[int, T]]],
    ) -> Iterator[tuple[Case, T]]:
        """Each result of `work` on the pending cases, for the caller to record as it comes."""
        todo = list(filter(pending, self.cases))
        if 0 < len(todo) < len(self.cases) and label != _PROBES:  # few turns have any
            log.info("%s: %d of %d turns are left to do.", label, len(todo), len(self.cases))
        return ask_for_missing(
            label, todo, pending, work, self.progress, lambda case: describe(case.round.key)
        )


def _request(case: Case) -> Request:
    return case.round.request()


def _ranking_request(case: Case) -> LikelihoodRequest:
    return LikelihoodRequest(_request(case), case.round.candidates)


def _follow_up(case: Case, line: str) -> Request:
    """Asks a line after the last round, and after the lines that were asked there before it."""
    request = case.round.request()
    history = [*request.history, Turn("agent", case.reply)]
    for asked, reply in (case.sample.forks or {}).items():
        history += [Turn("user", asked), Turn("agent", reply or "")]
    return replace(request, history=(*history, Turn("user", line)))


def _require_numbers(case: Case, scores: Sequence[float], count: int) -> None:
    if len(scores) != count or not all(map(math.isfinite, scores)):
        raise RunError(
            f"The model did not give {count} finite scores for {describe(case.round.key)}. "
            "If it overflowed in half precision, try --dtype float32."
        )
