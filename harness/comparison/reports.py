"""A check's report as table rows, plain text, Markdown and JUnit XML."""

from collections.abc import Sequence
from xml.etree import ElementTree

from harness.comparison.check import Finding, Report
from harness.comparison.series import Quantity
from harness.formatting import (
    format_change,
    format_interval,
    format_p,
    format_value,
    label,
    markdown_table,
    markdown_text,
    one_line,
)
from harness.stats.paired import Difference

COLUMNS = ("Check", "Verdict", "Baseline", "Run", "Change", "95% interval", "p", "Tolerance")

_MARKS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️"}


def cells(quantity: Quantity, found: Difference) -> list[str]:
    """Both values, their difference, and its interval."""
    metric, write = quantity.metric, format_change if quantity.drift else format_value
    return [
        write(found.first, metric),
        write(found.second, metric),
        format_change(found.value, metric),
        format_interval(found, metric, change=True),
    ]


def row(finding: Finding) -> list[str]:
    if finding.difference is None:
        return [finding.name, finding.verdict] + [""] * (len(COLUMNS) - 2)
    quantity = Quantity.named(finding.name)
    return [
        label(finding.name, quantity.metric),
        finding.verdict,
        *cells(quantity, finding.difference),
        format_p(finding.p),
        format_change(finding.tolerance, quantity.metric, sign=""),
    ]


def headline(report: Report) -> str:
    return (
        f"{report.verdict.capitalize()}: {report.model} against the baseline {report.baseline}, "
        f"on {report.dialogues:,} {report.task} dialogues"
    )


def explain(finding: Finding) -> str:
    """The finding in one sentence, with its numbers."""
    if finding.difference is None:
        return f"{finding.name}: {finding.reason}."
    name, _, before, after, change, interval, p, tolerance = row(finding)
    return (
        f"{name}: {finding.reason}. It went from {before} to {after}: {change} "
        f"(95% interval {interval}, p {p}, tolerance {tolerance})."
    )


def remarks(report: Report) -> list[str]:
    """What the table's numbers do not say."""
    reasons = [
        f"{finding.name}: {finding.reason}."
        for finding in report.findings
        if finding.verdict != "pass" or finding.difference is None
    ]
    return reasons + report.notes


def markdown(report: Report) -> str:
    rows = [row(finding) for finding in report.findings]
    for line in rows:
        line[1] = f"{_MARKS[line[1]]} {line[1]}"
    blocks = [
        f"### {_MARKS[report.verdict]} {markdown_text(headline(report))}",
        markdown_table(COLUMNS, rows, range(2, len(COLUMNS))),
        "\n".join(f"- {markdown_text(remark)}" for remark in remarks(report)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def junit(report: Report) -> str:
    """A test for each finding. An inconclusive one is an error, since a skip would show green."""
    tags = {"pass": "system-out", "fail": "failure", "inconclusive": "error"}
    cases = [
        (f.name, tags[f.verdict], " ".join([explain(f), *report.notes])) for f in report.findings
    ]
    return _suite(f"harness.{report.task}", cases)


def refusal_markdown(message: str) -> str:
    return f"### {_MARKS['fail']} The check could not be made\n\n{markdown_text(message)}\n"


def refusal_junit(message: str) -> str:
    return _suite("harness", [("check", "error", message)])


def _suite(name: str, cases: Sequence[tuple[str, str, str]]) -> str:
    tags = [tag for _, tag, _ in cases]
    counts = {"tests": len(tags), "failures": tags.count("failure"), "errors": tags.count("error")}
    totals = {key: str(count) for key, count in counts.items()}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=one_line(name), skipped="0")
    for case, tag, message in cases:
        test = ElementTree.SubElement(suite, "testcase", classname=one_line(name), name=case)
        detail = ElementTree.SubElement(test, tag)
        detail.text = one_line(message)
        if tag != "system-out":
            detail.set("message", detail.text)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"
