"""The controls: bots that plainly have no character, which a sound metric ranks below people."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from harness.agreement.labels import dataset_of
from harness.agreement.options import CONTROL_DIALOGUES, DEFAULT_METRIC
from harness.agreement.scoring import ScorePlanner
from harness.comparison.series import Quantity
from harness.dialogue import Dialogue, RoundKey
from harness.errors import InputError
from harness.evaluation.execute import execute
from harness.evaluation.plan import Plan
from harness.plugins.job import load_job
from harness.stats.estimate import Estimate
from harness.stats.paired import difference
from harness.store.reader import Run
from harness.task import Dataset, Origin
from harness.util.record import Record

log = logging.getLogger(__name__)

REFERENCES = "references"
CONTROLS = {
    REFERENCES: "the data's own replies",
    "reciter": "a line of its own persona",
    "parrot": "what the user just said",
    "constant": "always the same reply",
    "other_dialogue": "a reply from another dialogue",
    "other_persona": "a line of another persona",
}
CONSTANT = "that is nice ."

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")


class ControlScore(Estimate):
    turns: int
    unscored: int
    above_references: bool = False
    """Whether the metric ranks the control above the data's own replies."""
    p: float | None = None
    """The paired p-value for no difference from them."""


class ControlReport(Record):
    """What each metric makes of each control."""

    task: str
    origin: Origin
    dialogues: int
    turns: int
    metrics: Mapping[str, Mapping[str, ControlScore]]
    qualifiers: Mapping[str, str]
    notes: list[str]


def control_plans(planner: ScorePlanner) -> Iterator[Plan]:
    """A plan for each control's replies to the recorded histories. The references come first."""
    options = planner.options
    own_file = options.data and options.data.expanduser().is_file()
    planner = replace(planner, task=options.task or ("custom" if own_file else "personachat"))
    limited = options.model_copy(update={"limit": options.limit or CONTROL_DIALOGUES})
    source = load_job(planner.task, limited).dataset
    dataset = dataset_of((r for r in source.rounds if r.reference is not None), source.origin)
    if not dataset.rounds:
        raise InputError("The controls are held against the data's own replies, and it has none.")
    for name, replies in _control_replies(dataset, source.everything).items():
        yield planner.plan(name, dataset, replies, options.metrics or [DEFAULT_METRIC])


def score_controls(planner: ScorePlanner) -> ControlReport:
    runs = {}
    for plan in control_plans(planner):
        log.info("Scoring %s: %s", plan.model, CONTROLS[plan.model])
        runs[plan.model] = execute(plan)
    results, notes = runs[REFERENCES].results, []
    if lacking := [name for name in CONTROLS if name not in runs]:
        notes.append(f"The data has too few personas or dialogues for: {', '.join(lacking)}.")
    return ControlReport(
        task=results.task,
        origin=results.origin,
        dialogues=results.dialogues,
        turns=results.turns,
        metrics={
            metric: {name: _score(run, runs[REFERENCES], metric) for name, run in runs.items()}
            for metric in plan.metrics
        },
        qualifiers={name: results.metrics[name].qualifier for name in plan.metrics},
        notes=notes,
    )


def _control_replies(dataset: Dataset, pool: Sequence[Dialogue]) -> dict[str, dict[RoundKey, str]]:
    """Each control's replies, drawn without chance. One that the data cannot give is left out."""
    places = {dialogue.id: place for place, dialogue in enumerate(pool)}
    replies: dict[str, dict[RoundKey, str]] = {name: {} for name in CONTROLS}
    for dialogue in dataset.dialogues:
        after = places[dialogue.id] + 1
        others = [*pool[after:], *pool[: after - 1]]
        stranger = next((d for d in others if d.sheet and d.sheet != dialogue.sheet), None)
        borrowed = chain(map(_replies, [stranger] if stranger else ()), map(_replies, others))
        lines = {
            "reciter": _persona_lines(dialogue),
            "constant": [CONSTANT],
            "other_dialogue": next(filter(None, borrowed), []),
            "other_persona": _persona_lines(stranger) if stranger else [],
        }
        for round_ in dialogue.evaluated_rounds():
            lines |= {REFERENCES: [round_.reference or ""], "parrot": [round_.query or CONSTANT]}
            for name, choice in lines.items():
                if choice:
                    replies[name][round_.key] = choice[(round_.number - 1) % len(choice)]
    return {name: said for name, said in replies.items() if len(said) == len(dataset.rounds)}


def _replies(dialogue: Dialogue) -> list[str]:
    return [text for speaker, text in dialogue.turns if speaker == "agent" and text]


def _persona_lines(dialogue: Dialogue) -> list[str]:
    return [line for line in _SENTENCE_END.split(dialogue.sheet) if line.strip()]


def _score(run: Run, references: Run, name: str) -> ControlScore:
    quantity, result = Quantity.named(name), run.results.metrics[name]
    score = ControlScore(**result.model_dump(include={*Estimate.model_fields, "turns", "unscored"}))
    theirs, own = quantity.by_cluster(references), quantity.by_cluster(run)
    if run is references or theirs is None or own is None:
        return score
    gap = difference(quantity.jackknife(theirs), quantity.jackknife(own))
    above = gap.value > 0 if quantity.metric.higher_is_better else gap.value < 0
    return score.model_copy(update={"above_references": above, "p": gap.p})
