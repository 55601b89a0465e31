"""A check's report as table rows, plain text, Markdown and JUnit XML."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from xml.etree import ElementTree

from harness.comparison.check import Report
from harness.comparison.series import Quantity
from harness.comparison.verdict import Finding
from harness.metric.violation import Violation
from harness.report.table import Table, markdown_text
from harness.stats.formatting import (
    digits_to_tell,
    format_change,
    format_interval,
    format_p,
    format_value,
    label,
)
from harness.stats.paired import Difference
from harness.util.atomic import FileKind
from harness.util.text import clip, one_line

_COLUMNS = ("Check", "Verdict", "Baseline", "Run", "Change", "95% interval", "p", "Tolerance")

_QUOTE_LENGTH = 300
_MARKS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️"}

JUNIT = FileKind(
    "a JUnit report of check",
    r'<\?xml[^>]*>\s*<testsuites [^>]*>\s*<testsuite [^>]*name="harness[."]',
)
MARKDOWN = FileKind(
    "a Markdown report of check",
    r"### \S+ ((Pass|Fail|Inconclusive): [^\n]* against (the baseline|its rules) "
    r"|The check could not be made)",
)


def difference_cells(quantity: Quantity, found: Difference, more: int | None = None) -> list[str]:
    """Format both values, their difference and its interval, with enough decimals to differ."""
    metric, write = quantity.metric, format_change if quantity.drift else format_value
    more = _more_digits(quantity, found) if more is None else more
    return [
        write(found.first, metric, more=more),
        write(found.second, metric, more=more),
        format_change(found.value, metric, more=more),
        format_interval(found, metric, change=True, more=more),
    ]


def _more_digits(quantity: Quantity, found: Difference, tolerance: float = 0.0) -> int:
    """Count the extra decimals that tell the figures from each other and from the tolerance."""
    limit = -tolerance if quantity.metric.higher_is_better else tolerance
    ends = [end for end in (found.low, found.high) if end is not None]
    pairs = [(limit, 0.0), *((change, limit) for change in (found.value, *ends))]
    pairs += pairwise(ends)
    return digits_to_tell(partial(format_change, metric=quantity.metric), pairs)


def row(finding: Finding) -> list[str]:
    if finding.difference is None:
        return [finding.name, finding.verdict] + [""] * (len(_COLUMNS) - 2)
    quantity = Quantity.named(finding.name)
    more = _more_digits(quantity, finding.difference, finding.tolerance or 0.0)
    return [
        label(finding.name, quantity.metric),
        finding.verdict,
        *difference_cells(quantity, finding.difference, more),
        format_p(finding.p),
        format_change(finding.tolerance, quantity.metric, sign="", more=more),
    ]


def table(report: Report) -> Table:
    """A row a finding. Without a baseline there are only verdicts, and so only two columns."""
    width = len(_COLUMNS) if any(f.difference is not None for f in report.findings) else 2
    rows = [row(finding)[:width] for finding in report.findings]
    return Table(columns=list(_COLUMNS[:width]), rows=rows)


def headline(report: Report) -> str:
    standard = f"the baseline {report.baseline}" if report.baseline else "its rules and limits"
    return (
        f"{report.verdict.capitalize()}: {report.model} against {standard}, "
        f"on {report.dialogues:,} {report.task} dialogues"
    )


def explain(finding: Finding) -> str:
    """Describe the finding with its numbers."""
    text = f"{finding.name}: {finding.reason}."
    if finding.difference is not None:
        name, _, before, after, change, interval, p, tolerance = row(finding)
        text = (
            f"{name}: {finding.reason}. It went from {before} to {after}: {change} "
            f"(95% interval {interval}, p {p}, tolerance {tolerance})."
        )
    return " ".join([text, *map(quoted, finding.violations)])


def quoted(violation: Violation) -> str:
    """Say on one line where a violation is, what was said, and what is wrong with it."""
    place = f"{violation.dialogue_id}, round {violation.round} ({violation.rule})"
    return one_line(f'{place}: "{clip(violation.quote, _QUOTE_LENGTH)}" {violation.reason}')


def remarks(report: Report) -> list[str]:
    """List the reasons and notes that the table's numbers do not show."""
    names: dict[str, list[str]] = {}
    for finding in report.findings:
        if finding.verdict != "pass" or not _interval_explains(finding):
            names.setdefault(finding.reason, []).append(finding.name)
    reasons = [f"{', '.join(alike)}: {reason}." for reason, alike in names.items()]
    quotes = dict.fromkeys(quoted(v) for finding in report.findings for v in finding.violations)
    return [*reasons, *quotes, *report.notes]


def _interval_explains(finding: Finding) -> bool:
    """Tell whether a reader can see the pass from the interval and the tolerance alone."""
    found = finding.difference
    if found is None or found.low is None or found.high is None:
        return False
    drop = -found.low if Quantity.named(finding.name).metric.higher_is_better else found.high
    return drop <= (finding.tolerance or 0.0)


def markdown(report: Report) -> str:
    verdicts = table(report)
    for line in verdicts.rows:
        line[1] = f"{_MARKS[line[1]]} {line[1]}"
    blocks = [
        f"### {_MARKS[report.verdict]} {markdown_text(headline(report))}",
        verdicts.to_markdown(labels=2),
        "\n".join(f"- {markdown_text(remark)}" for remark in remarks(report)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def junit(report: Report) -> str:
    """Write a test case a finding. An inconclusive one is an error, since a skip shows green."""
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
        test = ElementTree.SubElement(
            suite, "testcase", classname=one_line(name), name=one_line(case)
        )
        detail = ElementTree.SubElement(test, tag)
        detail.text = one_line(message)
        if tag != "system-out":
            detail.set("message", detail.text)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"
