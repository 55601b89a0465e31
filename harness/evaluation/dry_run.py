"""Counts what a run would still ask of remote models, without sending or writing anything."""

from harness.evaluation.execute import locate
from harness.evaluation.plan import Plan
from harness.evaluation.resume import resume
from harness.evaluation.work import corrections, lacks_likelihoods, lacks_reply, lacks_verdict
from harness.metric import Case, RemoteScorer
from harness.metric.sample import Sample
from harness.provider import LikelihoodRequest, Remote, Usage
from harness.simulation.dataset import played
from harness.store.reader import SAMPLES, Run

_TURN_TO_COME = "word " * 30


def estimate_usage(plan: Plan) -> dict[str, Usage]:
    """Under the names of `Results.usage`."""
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
    usage = {}
    if user := plan.simulator:
        cases = played(cases, _TURN_TO_COME)
        if isinstance(user.model, Remote):
            due = (c.round for c in cases if lacks_reply(c) and c.sample.user is None)
            questions = [
                LikelihoodRequest(user.request(round_), ()) for round_ in due if round_.position
            ]
            usage["simulator"] = user.model.estimate_usage(questions, user.decoding)
    if isinstance(plan.provider, Remote):
        questions = [plan.question(case.round) for case in cases if lacks_likelihoods(plan, case)]
        if plan.needs("reply"):
            questions += [LikelihoodRequest(c.round.request(), ()) for c in cases if lacks_reply(c)]
        usage["model"] = plan.provider.estimate_usage(questions, plan.decoding)
    for name, (_, measure) in plan.metrics.items():
        if measure.scorer and isinstance(measure.scorer, RemoteScorer):
            key = measure.scorer.key
            usage[name] = measure.scorer.estimate_usage([c for c in cases if lacks_verdict(key, c)])
    return usage
