"""Counts what a run would still ask of remote models, without sending or writing anything."""

from harness.interactive.stage import played
from harness.metric import Case, RemoteScorer
from harness.options import OutputOptions
from harness.plan import Plan
from harness.provider import Question, Remote
from harness.reuse import take_up
from harness.runner import locate
from harness.store.reader import SAMPLES, Run
from harness.store.sample import Sample
from harness.usage import Usage
from harness.work import corrections, lacks_likelihoods, lacks_reply, lacks_verdict

_TURN_TO_COME = "word " * 30


def forecast(plan: Plan, options: OutputOptions, source: dict[str, str]) -> dict[str, Usage]:
    """Under the names of `Results.usage`."""
    path, manifest = locate(plan, options, source)
    started = (path / SAMPLES).exists() and Run(path).manifest.run == manifest.run
    stored = Run(path).samples if started else {}
    cases = [
        Case(r, stored.get(r.key) or Sample(dialogue_id=r.dialogue.id, round=r.number))
        for r in plan.job.dataset.rounds
    ]
    if started:
        take_up(plan, Run(path), cases, options)
    for _, sample in cases:
        if corrections(sample):
            sample.verdicts = None
    usage = {}
    if user := plan.simulator:
        cases = played(cases, _TURN_TO_COME)
        if isinstance(user.model, Remote):
            due = (c.round for c in cases if lacks_reply(c) and c.sample.user is None)
            questions = [Question(user.request(round_), ()) for round_ in due if round_.position]
            usage["simulator"] = user.model.forecast(questions, user.decoding)
    if isinstance(plan.provider, Remote):
        questions = [plan.question(case.round) for case in cases if lacks_likelihoods(plan, case)]
        if plan.needs("reply"):
            questions += [Question(c.round.request(), ()) for c in cases if lacks_reply(c)]
        usage["model"] = plan.provider.forecast(questions, plan.decoding)
    for name, (_, measure) in plan.metrics.items():
        if measure.scorer and isinstance(measure.scorer, RemoteScorer):
            key = measure.scorer.key
            usage[name] = measure.scorer.forecast([c for c in cases if lacks_verdict(key, c)])
    return usage
