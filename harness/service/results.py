"""The routes that read the runs of finished jobs. Docstrings are their OpenAPI descriptions."""

import json
from typing import Any

from fastapi import APIRouter, Response
from fastapi.exceptions import HTTPException
from fastapi.responses import HTMLResponse

from harness.character.findings import REPORT
from harness.comparison.check import Finding, Report, check
from harness.comparison.compare import Comparison, compare
from harness.comparison.limits import retry_advice
from harness.comparison.options import CheckOptions, CompareOptions
from harness.service.accounts import Team
from harness.service.context import (
    LINES,
    CurrentService,
    CurrentTeam,
    Id,
    Service,
    ServiceInTurn,
    errors,
    json_lines,
)
from harness.service.redaction import Redactor
from harness.service.schema import CheckRequest, CompareRequest, JobSummary
from harness.service.summary import summarise
from harness.store.reader import SAMPLES, Run
from harness.store.results import Results

_LINES_OF_A_RUN: dict[int | str, dict[str, Any]] = errors(403) | {200: {"content": {LINES: {}}}}
# The report quotes what a client sent, so it gets an origin of its own, apart from the login.
_SANDBOX = {"Content-Security-Policy": "sandbox allow-scripts"}

router = APIRouter(responses=errors(404, 409))


@router.get("/jobs/{job}/results")
def get_results(service: CurrentService, team: CurrentTeam, job: Id) -> Results:
    """The run's results.json. A hidden test gives the totals only."""
    run, redactor = service.run(job, team)
    return redactor.record(run.results)


@router.get("/jobs/{job}/summary")
def get_summary(service: CurrentService, team: CurrentTeam, job: Id) -> JobSummary:
    """The totals with their intervals, written as on the leaderboard."""
    run, _ = service.run(job, team)
    challenge = service.deployment.challenges.get(run.results.task)
    return summarise(run, challenge.rank_by if challenge else None)


@router.get("/jobs/{job}/samples", response_class=Response, responses=_LINES_OF_A_RUN)
def get_samples(service: CurrentService, team: CurrentTeam, job: Id) -> Response:
    """The run's samples.jsonl. A hidden test refuses."""
    run, redactor = _open_run(service, job, team)
    lines = (run.path / SAMPLES).read_bytes().splitlines()
    return json_lines(redactor.json(json.loads(line)) for line in lines)


@router.get("/jobs/{job}/violations", response_class=Response, responses=_LINES_OF_A_RUN)
def get_violations(service: CurrentService, team: CurrentTeam, job: Id) -> Response:
    """The run's violations.jsonl: which reply broke which rule. A hidden test refuses."""
    run, redactor = _open_run(service, job, team)
    return json_lines(redactor.json(found.model_dump(mode="json")) for found in run.violations)


@router.get("/jobs/{job}/report", response_class=HTMLResponse, responses=errors(403))
def get_report(service: CurrentService, team: CurrentTeam, job: Id) -> Response:
    """An audit's report, as one page that can be saved."""
    run, _ = _open_run(service, job, team)
    if not (file := run.path / REPORT).exists():
        raise HTTPException(404, f"Job {job} is not an audit, so it has no report.")
    return HTMLResponse(file.read_bytes(), headers=_SANDBOX)


@router.post("/compare", responses=errors(400, 413))
def compare_jobs(service: ServiceInTurn, team: CurrentTeam, request: CompareRequest) -> Comparison:
    """What changed from job a to job b, with paired intervals and p-values."""
    a, b, redactor = _pair(service, team, request.a, request.b)
    options = CompareOptions.given_in(request)
    redactor.require_totals([*(request.metrics or ()), *filter(None, [request.by])])
    if redactor.hidden:
        options["turns"] = 0
    return redactor.record(compare(a, b, **options))


@router.post("/check", responses=errors(400, 413))
def check_job(service: ServiceInTurn, team: CurrentTeam, request: CheckRequest) -> Report:
    """The regression check of a job. Its verdict is pass, fail or inconclusive."""
    run, baseline, redactor = _pair(service, team, request.job, request.baseline or request.job)
    options = CheckOptions.given_in(request)
    redactor.require_totals(request.metrics or ())
    for name in options.keys() & {"tolerance", "floor", "ceiling"}:
        redactor.require_totals(options[name])
        # Finer thresholds would find a hidden total's other digits by bisection.
        options[name] = {metric: redactor.number(n) for metric, n in options[name].items()}
    found = check(run, baseline if request.baseline else None, **options)
    findings = [_for_a_client(finding, run, redactor.hidden) for finding in found.findings]
    return redactor.record(found.model_copy(update={"findings": findings}))


def _open_run(service: Service, job: str, team: Team) -> tuple[Run, Redactor]:
    """Return a job's run for reading its text, which a hidden test refuses."""
    run, redactor = service.run(job, team)
    if redactor.hidden:
        raise HTTPException(403, "A hidden test shows totals only.")
    return run, redactor


def _pair(service: Service, team: Team, *jobs: str) -> tuple[Run, Run, Redactor]:
    """Return the runs of two jobs, and the filter for what is read from them."""
    (first, one), (second, other) = (service.run(job, team) for job in jobs)
    if one is not other and (one.hidden or other.hidden):
        raise HTTPException(409, "An audit cannot be held against an entry of the hidden test.")
    return first, second, one


def _for_a_client(finding: Finding, run: Run, hidden: bool) -> Finding:
    name, reason = finding.name, finding.reason
    for metric in run.results.metrics:  # the advice names the server's folder
        reason = reason.replace(retry_advice(run, metric), "To retry them, submit the job again")
    if hidden and name.startswith("rule "):
        name = "a rule"  # its name comes from the data
    if hidden and name.endswith((" floor", " ceiling", " rule")):
        # The reason has a count of dialogues, or digits of the value beyond the total's.
        reason = "a hidden test gives the verdict only"
    return finding.model_copy(update={"name": name, "reason": reason})
