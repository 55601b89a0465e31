"""`harness validate`."""

from harness.agreement.options import ValidateOptions
from harness.cli.console import progress, say
from harness.cli.evaluate import DryRunFlag
from harness.cli.flags import JsonFlag
from harness.errors import RunError


def validate(
    options: ValidateOptions, dry_run: DryRunFlag = False, as_json: JsonFlag = False
) -> None:
    """Measure how far metrics and judges agree with people, and what they make of controls.

    In your own labels, 1, yes, TRUE or bad means that the reply is at fault. 0, no, FALSE or ok means that it is fine, and a blank that it is not labelled.

    The controls need no labels. They are bots that recite the persona, parrot the user, always say the same, or borrow another's lines.
    """  # noqa: E501
    from harness.agreement import validation
    from harness.cli.agreement import show_controls, show_labels
    from harness.cli.usage import report_usage_estimate
    from harness.store.results import MIN_COVERAGE

    if dry_run:
        report_usage_estimate(validation.dry_run(**options.given()), as_json)
        return
    found = validation.validate(progress=progress, **options.given())
    if as_json:
        print(found.model_dump_json(indent=2, ensure_ascii=True))
    for report in found.labels.values():
        if not as_json:
            show_labels(report)
        for warning in report.warnings:
            say(warning, "yellow")
    if found.controls and not as_json:
        show_controls(found.controls)
    if not found.complete:
        raise RunError(
            f"The validation is incomplete: a metric scored under {MIN_COVERAGE:.0%} of the "
            "replies, and its figures leave the others out."
        )
