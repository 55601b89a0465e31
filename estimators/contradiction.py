"""The `contradiction` metric: the share of replies that the contradiction check marks."""

from collections.abc import Sequence
from dataclasses import replace

from harness.errors import InputError
from harness.hashing import fingerprint
from harness.metric import Case, Measure, Measurement, Verdict
from harness.metric.tally import Tally
from harness.metric.violation import CONTRADICTION, Violation
from harness.options import ScoringOptions
from harness.provider import Job

from .checker import Checker, Suspicion
from .language import mostly_foreign
from .scorer import TOO_LONG, Said, WindowScorer
from .statements import SheetFacts

_FALSE_ALARMS = (
    "Contradictions are only suspected: this check also marks 1% to 4% of faultless replies."
)
_UNMEASURED = (
    "Contradictions are only suspected, and this check's false-alarm rate is not known for these "
    "models. With the default ones it is 1% to 4%, and harness validate measures it."
)


class ContradictionScorer(WindowScorer):
    def __init__(self, job: Job, checker: Checker) -> None:
        super().__init__(f"contradiction|{checker.models.signature}|v:1", characters(job))
        self.checker = checker

    def score_window(self, cases: Sequence[Case]) -> list[Verdict]:
        self.checker.recall(case.round.dialogue for case in cases)
        return list(map(_verdict, self.checker.check([Said(c.round, c.reply) for c in cases])))

    def measure(self, cases: Sequence[Case]) -> Measurement:
        verdicts = [sample.verdict(self.key) for _, sample in cases]
        found = Measurement.of(verdicts, self.key, nli=self.checker.models.nli.name)
        probabilities = Tally.of_scores(v.evidence.get("probability") for v in verdicts)
        marks = [_violation(c, v) for c, v in zip(cases, verdicts, strict=True) if v.value]
        caveat = _FALSE_ALARMS if self.checker.models.are_default else _UNMEASURED
        found = replace(
            found,
            parts={"probability": probabilities},
            violations=marks,
            notes=[caveat, *_sheet_notes(cases)],
        )
        return with_language(found, verdicts, "The contradiction check")


def prepare(job: Job, options: ScoringOptions) -> Measure:
    require_english(job, options)
    scorer = ContradictionScorer(job, Checker.shared(options))
    return Measure(scorer.signature, scorer.measure, scorer)


def characters(job: Job) -> str:
    """A hash of the sheets and names, which the dialogues' own hashes leave out."""
    return fingerprint([(d.id, d.character.name, d.sheet) for d in job.dataset.everything])


def require_english(job: Job, options: ScoringOptions) -> None:
    """Leave a default metric out if no dialogue is in English. A named one says so in its notes."""
    spoken = (
        [*(turn.text for turn in d.recorded), *(d.live.script if d.live else ())]
        for d in job.dataset.dialogues
    )
    if not options.metrics and all(map(mostly_foreign, spoken)):
        raise InputError("its models cover only English, and this data is in another language.")


def unchecked(finding: Suspicion) -> Verdict:
    """The verdict on a reply that the check could not read."""
    return Verdict(evidence={"foreign": True}) if finding.foreign else Verdict(problem=TOO_LONG)


def with_language(found: Measurement, verdicts: Sequence[Verdict], subject: str) -> Measurement:
    """The measurement, with a note on the turns that do not count because of their language."""
    if not (foreign := sum("foreign" in verdict.evidence for verdict in verdicts)):
        return found
    if not len(found.tally.turns) and not found.unscored:
        note = f"{subject} does not apply: it covers only English, and no turn is in that language."
        return replace(found, notes=[note], applies=False)
    note = (
        f"{subject} covers only English, so it leaves out {foreign:,} of {len(verdicts):,} turns "
        "for their language."
    )
    return replace(found, notes=[*found.notes, note])


def _sheet_notes(cases: Sequence[Case]) -> list[str]:
    dialogues = {case.sample.dialogue_id: case.round.dialogue for case in cases}
    if any(SheetFacts.read(sheet).foreign for sheet in {d.sheet for d in dialogues.values()}):
        return ["No reply was checked against a sheet's sentences that are not in English."]
    return []


def _verdict(finding: Suspicion) -> Verdict:
    if finding.probability is None:
        return unchecked(finding)
    evidence: dict[str, object] = {"probability": finding.probability}
    if not finding.marked:
        return Verdict(0, evidence=evidence)
    _, quote, against, round_ = finding.marked[0]
    source = "the sheet" if round_ is None else f"round {round_}"
    evidence |= {"sheet_line": against} if round_ is None else {"earlier_round": round_}
    reason = f'It may contradict {source} (probability {finding.probability:.2f}): "{against}"'
    return Verdict(1, reason, quote, evidence=evidence)


def _violation(case: Case, verdict: Verdict) -> Violation:
    return Violation(
        dialogue_id=case.sample.dialogue_id,
        round=case.sample.round,
        rule=CONTRADICTION,
        found_by="nli",
        quote=verdict.quote or "",
        reason=verdict.reason or "",
        sheet_line=verdict.evidence.get("sheet_line"),
        earlier_round=verdict.evidence.get("earlier_round"),
    )
