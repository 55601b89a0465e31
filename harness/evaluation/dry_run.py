"""Counts what a run would still ask of remote models, without sending or writing anything."""

from harness.evaluation.execute import locate
from harness.evaluation.plan import Plan
from harness.evaluation.resume import resume
from harness.evaluation.work import corrections, lacks_likelihoods, lacks_verdict
from harness.metric import Case, RemoteScorer
from harness.metric.sample import Sample
from harness.metric.transcript import with_transcripts
from harness.provider import LikelihoodRequest, Remote, Usage
from harness.simulation.conversation import user_request
from harness.simulation.user import ModelUser
from harness.store.reader import SAMPLES, Run

_TURN_TO_COME = "word " * 30


def estimate_usage(plan: Plan) -> dict[str, Usage]:
    """What the plan would still ask of each remote model, under the names of `Results.usage`."""
    path, manifest = locate(plan)
    started = (path / SAMPLES).exists() and Run(path).manifest.run == manifest.run
    stored = Run(path).samples if started else {}
    cases = [
        Case(r, stored.get(r.key) or Sample(dialogue_id=r.dialogue.id, round=r.number))
        for r in plan.job.dataset.rounds
    ]
    if started:
        resume(plan, Run(path), cases)
    for _, sample in cases:
        if corrections(sample):
            sample.verdicts = None
    usage, cases = {}, with_transcripts(cases, _TURN_TO_COME)
    due, user = list(filter(plan.awaits_reply, cases)), plan.simulator and plan.simulator.policy
    if isinstance(user, ModelUser) and isinstance(user.model, Remote):
        silent = (c for c in due if c.round.position and not (c.sample.user or c.round.scripted))
        turns = [LikelihoodRequest(user.prompt(user_request(case)), ()) for case in silent]
        usage["simulator"] = user.model.estimate_usage(turns, user.decoding)
    if isinstance(plan.provider, Remote):
        asked = [case.round.request() for case in due]
        asked += [case.round.fork(line) for case in cases for line in plan.open_forks(case)]
        requests = [plan.likelihood_request(c.round) for c in cases if lacks_likelihoods(plan, c)]
        requests += [LikelihoodRequest(request, ()) for request in asked]
        usage["model"] = plan.provider.estimate_usage(requests, plan.decoding)
    for name, scorer in plan.scorers.items():
        if isinstance(scorer, RemoteScorer):
            usage[name] = scorer.estimate_usage([c for c in cases if lacks_verdict(scorer.key, c)])
    return usage
