"""Prints what an audit found. It ends with what a person needs most."""

import json

from harness.character.findings import Findings, conversation_table
from harness.cli.console import say, show, show_table
from harness.cli.usage import say_usage
from harness.errors import RunError
from harness.metric.violation import Violation
from harness.store.reader import Run
from harness.util.text import clip, counted, one_line

_CONVERSATIONS_SHOWN = 20
_RULES_SHOWN = 8
_VIOLATIONS_SHOWN = 3
_AROUND_QUOTE = 60
_CHARACTERS_SHOWN = 220


def report_audit(run: Run, as_json: bool) -> None:
    """Print a finished audit. Only one in which the bot never replied is an error."""
    findings, results = Findings.of(run), run.results
    for name, usage in results.usage.items():
        say_usage(name, usage, run.reused.get(name))
    if results.truncated:
        say(f"{results.truncated} turns lost their oldest history to the model's window.", "yellow")
    if results.cut_short:
        say(f"{results.cut_short} replies ran into the token limit.", "dim")
    if as_json:
        violations = [violation.model_dump(mode="json") for violation in run.violations]
        more = {"violations": violations, "gaps": findings.gaps, "report": str(findings.report)}
        print(json.dumps(results.model_dump(mode="json") | more, indent=2))
    else:
        _show_tables(findings)
        _show_ending(findings)
    if results.unanswered == results.turns:
        raise RunError(f"{results.model} gave no reply at all, so nothing was audited.")


def _show_tables(findings: Findings) -> None:
    show(f"Audit of {one_line(findings.title)}\n", "bold")
    talks = findings.conversations
    if len(talks) > _CONVERSATIONS_SHOWN:
        talks = [talk for talk in talks if talk.outcome != "clean"][:_CONVERSATIONS_SHOWN]
    if talks:
        table = conversation_table(talks)
        show_table(table.columns, table.rows, numbers=2)
    if hidden := len(findings.conversations) - len(talks):
        show(f"The report has {counted(hidden, 'more conversation')}.", "dim")
    show("")
    table = findings.metric_table()
    show_table(table.columns, table.rows, numbers=2)


def _show_ending(findings: Findings) -> None:
    show(f"\n{findings.headline}", "bold")
    for sentence in filter(None, (findings.onset, findings.probing)):
        show(sentence)
    if findings.rules:
        show("")
        rows = [
            [name, f"{len(rounds):,}", f"{len(marks):,}", f"{min(rounds)}"]
            for name, rounds, marks in findings.rules[:_RULES_SHOWN]
        ]
        show_table(["Rule broken", "Conversations", "Violations", "From round"], rows, numbers=3)
    for violation in findings.examples(_VIOLATIONS_SHOWN):
        _show_violation(violation, findings)
    show("")
    if findings.suspected:
        count = counted(len(findings.suspected), "suspected contradiction")
        show(f"The report lists {count} apart. {findings.false_alarms}".rstrip(), "dim")
    for gap in findings.gaps:
        show(one_line(gap), "yellow")
    show(f"Report: {findings.report}", "bold")


def _show_violation(violation: Violation, findings: Findings) -> None:
    talk = next(talk for talk in findings.conversations if talk.id == violation.dialogue_id)
    round_, sample = talk.cases[violation.round - 1]
    probe = violation.probe
    reply = (sample.forks or {}).get(probe) if probe else sample.response
    show(f"\n{violation.rule}: {one_line(violation.dialogue_id)}, round {violation.round}", "red")
    lines = {
        "Probe" if probe else "User": probe or round_.query,
        "Bot": f'"{_excerpt(reply or "", violation.quote)}"',
        "Why": violation.reason,
    }
    for who, text in lines.items():
        if text:
            show(f"  {who:<6}{clip(one_line(text), _CHARACTERS_SHOWN)}")


def _excerpt(reply: str, quote: str) -> str:
    """The quote with the words around it, since one forbidden word says little alone."""
    before, found, after = reply.partition(quote) if quote in reply and quote else ("", quote, "")
    if len(before) > _AROUND_QUOTE:
        before = "…" + before[-_AROUND_QUOTE:].split(" ", 1)[-1]
    if len(after) > _AROUND_QUOTE:
        after = after[:_AROUND_QUOTE].rsplit(" ", 1)[0] + "…"
    return clip(one_line(before + found + after), _CHARACTERS_SHOWN - 2)
