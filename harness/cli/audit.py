"""`harness audit`."""

from pathlib import Path
from typing import Annotated

import typer

from harness.character.options import AuditOptions
from harness.cli.console import show
from harness.cli.evaluate import DryRunFlag
from harness.cli.flags import JsonFlag
from harness.cli.study import InstructionsFlag, SeedsFlag, estimate_study, run_or_study
from harness.errors import InputError
from harness.provider import Usage
from harness.util.text import counted


def audit(
    character: Annotated[
        Path, typer.Argument(help="A character file (.toml), a plain sheet, or a Character Card.")
    ],
    options: AuditOptions,
    model: Annotated[
        list[str] | None,
        typer.Option(
            help="The bot: python:FILE:FUNCTION, or see harness list models. It can be repeated."
        ),
    ] = None,
    seed: SeedsFlag = None,
    instructions: InstructionsFlag = None,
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
    from harness.evaluation.dry_run import estimate_usage

    def estimate(model: str | None = None, **keywords: object) -> dict[str, Usage]:
        return estimate_usage(api.plan_audit(character, model, keywords, dry_run=True))

    axes = {"model": model, "seed": seed, "instructions": instructions}
    if draft:
        if given := [name for name, values in axes.items() if values]:
            raise InputError(f"--draft audits nothing, so it takes no --{given[0]}.")
        _draft(character, draft, options, dry_run, as_json)
    elif dry_run:
        estimate_study(estimate, as_json, axes | options.given())
    else:
        arguments = {"character": character} | axes | options.given()
        run_or_study(api.audit, report_audit, as_json, arguments)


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
