"""`harness check`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.console import say, show, show_table
from harness.cli.flags import JsonFlag, command
from harness.comparison.options import CheckOptions
from harness.errors import HarnessError

_OUTCOMES = {"pass": (0, "green"), "fail": (1, "red"), "inconclusive": (3, "yellow")}


@command
def check(
    run: Annotated[Path, typer.Argument(help="The run folder to check.")],
    baseline: Annotated[Path, typer.Option(help="A run folder, or a file that --update wrote.")],
    options: CheckOptions,
    update: Annotated[
        bool, typer.Option("--update", help="Write the run as the baseline file, and stop.")
    ] = False,
    junit: Annotated[Path | None, typer.Option(help="Also write JUnit XML to this file.")] = None,
    markdown: Annotated[
        Path | None, typer.Option(help="Also write Markdown. GITHUB_STEP_SUMMARY is appended to.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Gate a run on a baseline: exit 0 for a pass, 1 for a regression, 3 if inconclusive."""
    from harness.atomic import save
    from harness.comparison import check as gate
    from harness.comparison import reports

    def write(xml: str, text: str) -> None:
        if junit:
            save(junit.expanduser(), xml)
        if markdown:
            summary = os.environ.get("GITHUB_STEP_SUMMARY")
            save(markdown.expanduser(), text, append=bool(summary and Path(summary) == markdown))

    if update:
        written = gate.update(run, baseline.expanduser(), options.metrics)
        say(f"Saved {', '.join(written.metrics)} of {written.model} as the baseline in {baseline}.")
        return
    try:
        report = gate.check(run, baseline, **CheckOptions.given_in(options))
    except HarnessError as error:
        # Otherwise an earlier check's green report could be published for this one.
        write(reports.refusal_junit(str(error)), reports.refusal_markdown(str(error)))
        raise
    status, colour = _OUTCOMES[report.verdict]
    if as_json:
        print(report.model_dump_json(indent=2, ensure_ascii=True))
    else:
        show(reports.headline(report) + "\n", f"bold {colour}")
        show_table(reports.COLUMNS, map(reports.row, report.findings), numbers=6)
        if remarks := reports.remarks(report):
            show("\n" + "\n".join(remarks))
    write(reports.junit(report), reports.markdown(report))
    raise typer.Exit(status)
