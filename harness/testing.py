"""The regression check as an assertion, for pytest or any other test runner."""

from harness.comparison.check import Report, check
from harness.comparison.series import RunLike
from harness.report.check import explain, headline


def assert_no_regression(
    run: RunLike, baseline: RunLike | None = None, **keywords: object
) -> Report:
    """Raise AssertionError unless `harness.check` passes. An inconclusive check does not pass."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    report = check(run, baseline, **keywords)
    if report.verdict != "pass":
        problems = [explain(finding) for finding in report.findings if finding.verdict != "pass"]
        raise AssertionError("\n".join([headline(report), *problems, *report.notes]))
    return report
