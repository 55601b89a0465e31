"""`harness submit`."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.console import progress, say
from harness.cli.flags import JsonFlag
from harness.errors import InputError, RunError
from harness.service.options import TOKEN, JobOptions, token_from_environment

if TYPE_CHECKING:
    from harness.service.schema import JobStatus


def submit(
    url: Annotated[str, typer.Option(help="Where `harness serve` listens.")],
    options: JobOptions,
    task: Annotated[str | None, typer.Option(help="One that the service offers.")] = None,
    predictions: Annotated[Path | None, typer.Option(help="A file, as for `score`.")] = None,
    character: Annotated[
        str | None, typer.Option(help="In place of a task: one that the service can audit.")
    ] = None,
    logs: Annotated[Path | None, typer.Option(help="Recorded conversations to audit.")] = None,
    model: Annotated[str | None, typer.Option(help="One that the service offers.")] = None,
    key: Annotated[
        str | None, typer.Option(help="Submissions with one key are one job. Default: a new key.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Have a service evaluate or audit a file or a model, and wait. The token is HARNESS_TOKEN."""
    from harness.cli.report import report_results
    from harness.service.client import ServiceClient
    from harness.service.schema import KEY, JobOutcome, Order

    if (task is None) == (character is None):
        raise InputError("Pass either --task or --character.")
    file, flag = (logs, "--logs") if character else (predictions, "--predictions")
    if (file is None) == (model is None) or (predictions if character else logs):
        raise InputError(f"Pass either --model or {flag}.")
    if key is not None and not re.fullmatch(KEY, key):
        raise InputError("--key takes up to 200 ASCII characters, without spaces.")
    if not (token := token_from_environment()):
        raise InputError(f"Set {TOKEN} to your token for the service.")
    subject = {"task": task, "character": character, "model": model}
    order = Order.parse(subject | JobOptions.given_in(options))
    with closing(ServiceClient(url, token)) as client:
        job = client.submit(order, file and file.expanduser(), key)
        behind = f", behind {job.ahead:,} in the queue" if job.ahead else ""
        say(f"Job {job.id}{behind}", "dim")
        outcome = _watch(client.follow(job)).outcome or JobOutcome()
        for message in outcome.messages:
            say(message, "dim")
        if outcome.error:
            bad_input = outcome.exit_code == InputError.exit_code
            raise (InputError if bad_input else RunError)(outcome.error)
        results = client.results(job)
    place = f"{client.url}/jobs/{job.id}"
    if character:
        say(f"Its report is at {place}/report", "dim")
    report_results(results, as_json, outcome.rounds, outcome.unanswered, place)


def _watch(updates: Iterator[JobStatus]) -> JobStatus:
    """Draw each stage's progress, and return the job as it ended."""
    stages = groupby(updates, lambda job: job.progress and (job.progress.label, job.progress.total))
    for stage, jobs in stages:
        if stage is None:
            *_, last = jobs
            continue
        with progress(*stage) as advance:
            shown = 0
            for job in jobs:
                done = job.progress.done if job.progress else shown
                advance(done - shown)
                shown = done
            advance(stage[1] - shown)
    return last
