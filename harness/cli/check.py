"""`harness check`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.console import say, show, show_table
from harness.cli.flags import JsonFlag
from harness.comparison.options import CheckOptions
from harness.errors import HarnessError, InputError

_OUTCOMES = {"pass": (0, "green"), "fail": (1, "red"), "inconclusive": (3, "yellow")}


def check(
    run: Annotated[Path, typer.Argument(help="The run folder to check.")],
    options: CheckOptions,
    baseline: Annotated[
        Path | None, typer.Option(help="A run folder, or a file that --update wrote.")
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Write the run as the baseline file, and stop.")
    ] = False,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Let --update drop the file's task, metrics or dialogues."),
    ] = False,
    junit: Annotated[Path | None, typer.Option(help="Also write JUnit XML to this file.")] = None,
    markdown: Annotated[
        Path | None, typer.Option(help="Also write Markdown. GITHUB_STEP_SUMMARY is appended to.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Gate a run on its rules or a baseline: exit 0 to pass, 1 to fail, 3 if inconclusive."""
    from harness.comparison.check import check as check_run
    from harness.comparison.check import update as write_baseline
    from harness.report import check as reports
    from harness.util.atomic import require_replaceable, save

    baseline = baseline and baseline.expanduser()
    if update:
        if not baseline:
            raise InputError("--update writes the file that --baseline names. Name one.")
        written = write_baseline(run, baseline, options.metrics, replace)
        say(f"Saved {', '.join(written.metrics)} of {written.model} as the baseline in {baseline}.")
        return
    if replace:
        raise InputError("--replace is for --update.")
    junit, markdown = (path and path.expanduser() for path in (junit, markdown))
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    append = bool(markdown and summary and Path(summary).resolve() == markdown.resolve())
    _require_apart([baseline, junit, markdown])
    if junit:
        require_replaceable(junit, reports.JUNIT)
    if markdown and not append:
        require_replaceable(markdown, reports.MARKDOWN)

    def write(xml: str, text: str) -> None:
        if junit:
            save(junit, xml, reports.JUNIT)
        if markdown:
            save(markdown, text, reports.MARKDOWN, append=append)

    try:
        report = check_run(run, baseline, **options.given())
    except HarnessError as error:
        # Otherwise an earlier check's green report could be published for this one.
        write(reports.refusal_junit(str(error)), reports.refusal_markdown(str(error)))
        raise
    status, colour = _OUTCOMES[report.verdict]
    if as_json:
        print(report.model_dump_json(indent=2, ensure_ascii=True))
    else:
        show(reports.headline(report) + "\n", f"bold {colour}")
        table = reports.table(report)
        show_table(table.columns, table.rows, numbers=len(table.columns) - 2)
        if remarks := reports.remarks(report):
            show("\n" + "\n".join(remarks))
    write(reports.junit(report), reports.markdown(report))
    raise typer.Exit(status)


def _require_apart(paths: Sequence[Path | None]) -> None:
    """Refuse a path that is named twice. While it is empty, it passes for any kind of file."""
    files = [path.resolve() for path in paths if path and path.parent != Path("/dev")]
    if len(set(files)) < len(files):
        raise InputError("--baseline, --junit and --markdown each need a file of their own.")
