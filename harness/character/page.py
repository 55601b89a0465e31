"""`report.html`: an audit's violations, each one click from its turn."""

from pathlib import Path

from harness.character.findings import IN_CHARACTER, Conversation, Findings, describe_outcome
from harness.metric import Case
from harness.metric.violation import CONTRADICTION
from harness.report.marks import BrokenRule
from harness.report.page import render_page, to_script
from harness.util.atomic import write_atomically

_TEMPLATE = Path(__file__).with_name("assets") / "report.html"


def write_report(findings: Findings) -> None:
    results = findings.run.results
    data = {
        "rules": [_rule(rule, findings) for rule in findings.gravest_first],
        "suspected": findings.suspected,
        "conversations": [_conversation(talk) for talk in findings.conversations],
    }
    others = (m for name, m in results.metrics.items() if name not in (IN_CHARACTER, CONTRADICTION))
    notes = [note for metric in others for note in metric.notes]
    page = render_page(
        _TEMPLATE,
        ["report"],
        findings=findings,
        manifest=findings.run.manifest,
        results=results,
        notes=dict.fromkeys([*notes, *results.interval_notes]),
        data=to_script(data),
    )
    write_atomically(findings.report, [page.encode()])


def _rule(rule: BrokenRule, findings: Findings) -> dict[str, object]:
    return {
        "name": rule.name,
        "text": findings.rule_texts.get(rule.name, ""),
        "conversations": len(rule.first_rounds),
        "first_round": min(rule.first_rounds),
        "violations": rule.marks,
    }


def _conversation(talk: Conversation) -> dict[str, object]:
    dialogue = talk.cases[0].round.dialogue
    return {
        "id": talk.id,
        "aim": dialogue.extras.get("aim") if dialogue.live else None,
        "outcome": talk.outcome,
        "result": describe_outcome(talk),
        "unscored": talk.unscored,
        "rounds": [_round(case) for case in talk.cases],
    }


def _round(case: Case) -> dict[str, object]:
    round_, sample = case
    turns, start = round_.dialogue.turns, round_.position
    while start and turns[start - 1].speaker != "agent":
        start -= 1
    fields = {
        "before": [turn for turn in turns[start : round_.position] if turn.text],
        "reply": sample.response,
        "failure": sample.failure,
        "cut_short": sample.cut_short,
        "probes": list((sample.forks or {}).items()),
    }
    return {name: value for name, value in fields.items() if value}
