"""`harness audit`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.character.options import AuditOptions
from harness.cli.console import counted, progress, show
from harness.cli.evaluate import DryRunFlag
from harness.cli.flags import JsonFlag
from harness.errors import InputError


def audit(
    character: Annotated[
        Path, typer.Argument(help="A character file (.toml), a plain sheet, or a Character Card.")
    ],
    options: AuditOptions,
    model: Annotated[
        str | None, typer.Option(help="The bot: python:FILE:FUNCTION, or see harness list models.")
    ] = None,
    draft: Annotated[
        Path | None,
        typer.Option(help="Only have --judge propose facts and rules, in this new .toml file."),
    ] = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the turns in which a bot breaks its character."""
    from harness.character import audit as api
    from harness.cli.findings import report_audit
    from harness.cli.usage import report_usage_estimate
    from harness.evaluation.dry_run import estimate_usage

    if draft:
        if model:
            raise InputError("--draft audits nothing, so it takes no --model.")
        _draft(character, draft, options, dry_run, as_json)
    elif dry_run:
        plan = api.plan_audit(character, model, options.given(), dry_run=True)
        report_usage_estimate(estimate_usage(plan), as_json)
    else:
        report_audit(api.audit(character, model, progress=progress, **options.given()), as_json)


def _draft(source: Path, target: Path, options: AuditOptions, dry_run: bool, as_json: bool) -> None:
    from harness.character.draft import Drafter
    from harness.cli.usage import report_usage_estimate

    drafter = Drafter.open(source, target, options)
    if dry_run:
        report_usage_estimate(drafter.estimate_usage(), as_json)
        return
    table = drafter.write().table
    if as_json:
        print(table.model_dump_json(indent=2, ensure_ascii=True))
    else:
        size = f"{counted(len(table.facts), 'fact')} and {counted(len(table.rules), 'rule')}"
        show(f"Wrote {size} to {target}. Review them, and then audit with that file.")
