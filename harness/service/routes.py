"""The REST API. Docstrings here are its OpenAPI descriptions."""

import json
from asyncio import Lock
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Form, Header, Path, Query, Request, Response, UploadFile
from fastapi.exceptions import HTTPException
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from pydantic import Field

from harness.comparison.check import Finding, Report, check
from harness.comparison.compare import Comparison, compare
from harness.comparison.limits import retry_advice
from harness.comparison.options import CheckOptions, CompareOptions
from harness.service import schema
from harness.service.boards import MEDIA_TYPES, BoardCache, Format
from harness.service.deployment import Deployment
from harness.service.middleware import BOARD
from harness.service.pool import WorkerPool
from harness.service.redaction import Redactor
from harness.service.schema import JobStatus, Offer, Order, Problem, State, too_large
from harness.service.store import Store, Upload
from harness.store.reader import SAMPLES, Run
from harness.store.results import Results
from harness.util.text import one_line

_LINES = "application/x-ndjson"
_MAX_NAME = 100


@dataclass(frozen=True)
class Service:
    """The parts of a running service that the routes use."""

    deployment: Deployment
    store: Store
    pool: WorkerPool
    boards: BoardCache
    redactor: Redactor
    busy: Lock = field(default_factory=Lock)

    def run(self, job: str) -> Run:
        found = self.store.job(job)
        if found.state != "done":
            reason = f" {found.outcome.error}" if found.outcome else ""
            detail = f"Job {job} has no results: its state is {found.state}.{reason}"
            raise HTTPException(409, detail)
        return Run(self.store.run_folder(job))


class Submission(Order):
    predictions: UploadFile | None = Field(
        None, description="JSON Lines, a JSON array, CSV, TSV, or one reply a line."
    )


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _service_in_turn(request: Request) -> AsyncIterator[Service]:
    """Make long requests take turns, so that threads stay free for those that ask for a status."""
    async with request.app.state.service.busy:
        yield request.app.state.service


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem} for status in statuses}


CurrentService = Annotated[Service, Depends(_service)]
ServiceInTurn = Annotated[Service, Depends(_service_in_turn, scope="function")]
Id = Annotated[str, Path(pattern=schema.JOB_ID, description="The job's id.")]

# The middleware checks the token. This only declares it.
router = APIRouter(
    dependencies=[Depends(HTTPBearer(auto_error=False))], responses=_errors(401, 422)
)


@router.get("/service")
def describe_the_service(service: CurrentService) -> Offer:
    """The tasks, metrics, models and judges on offer, and the limits."""
    return service.deployment.offer


@router.get(
    "/tasks/{task}/prompts", response_class=Response, responses={200: {"content": {_LINES: {}}}}
)
def get_prompts(
    service: ServiceInTurn,
    task: Annotated[str, Path(max_length=1000, description="One that the service offers.")],
    sample: Annotated[bool, Query(description="Use the bundled dialogues.")] = False,
    limit: Annotated[int | None, Query(ge=1, description="Only the first N dialogues.")] = None,
) -> Response:
    """What to reply to, as JSON Lines: dialogue_id, round, instruction and history.

    A hidden test has one round of each dialogue.
    """
    order = Order.parse({"task": task, "sample": sample, "limit": limit})
    dataset = service.deployment.dataset(order)
    return _lines(
        {
            "dialogue_id": round_.dialogue.id,
            "round": round_.number,
            "instruction": round_.dialogue.instruction,
            "history": [turn._asdict() for turn in round_.history],
        }
        for round_ in dataset.rounds
    )


@router.post(
    "/jobs", status_code=202, responses={200: {"model": JobStatus}} | _errors(400, 409, 413, 429)
)
def submit(
    service: CurrentService,
    form: Annotated[Submission, Form(media_type="multipart/form-data")],
    response: Response,
    idempotency_key: Annotated[
        str | None,
        Header(pattern=schema.KEY, description="Any text that is new for each submission."),
    ] = None,
) -> JobStatus:
    """Queue a file of predictions, or a model, for a task.

    A retry gets the first job back, with status 200.
    """
    order = Order.parse(form.model_dump(exclude={"predictions"}, exclude_defaults=True))
    upload = None
    if file := form.predictions:
        name = one_line(file.filename or "").replace("\\", "/").rpartition("/")[2][-_MAX_NAME:]
        upload = Upload(name if name.strip(".") else "predictions", file.file.read())
        if len(upload.content) > (limit := service.deployment.offer.max_upload_bytes):
            raise HTTPException(413, too_large(limit))
    service.deployment.admit(order, upload is not None)
    job, new = service.store.add(order, upload, idempotency_key)
    service.pool.wake()
    response.status_code = 202 if new else 200
    return service.pool.with_progress(job)


@router.get("/jobs")
def list_jobs(
    service: CurrentService,
    state: Annotated[State | None, Query(description="Only jobs in this state.")] = None,
    limit: Annotated[int, Query(ge=1, le=1000, description="Most jobs to give.")] = 100,
    offset: Annotated[int, Query(ge=0, le=10**9, description="How many to skip.")] = 0,
) -> list[JobStatus]:
    """The jobs, the newest first."""
    return [service.pool.with_progress(job) for job in service.store.jobs(state, limit, offset)]


@router.get("/jobs/{job}", responses=_errors(404))
def get_job(service: CurrentService, job: Id) -> JobStatus:
    """A job's state and progress."""
    return service.pool.with_progress(service.store.job(job))


@router.post("/jobs/{job}/cancel", responses=_errors(404, 409))
def cancel(service: CurrentService, job: Id) -> JobStatus:
    """Take a job out of the queue, or stop its worker."""
    service.pool.cancel(job)
    if (found := service.store.job(job)).state != "cancelled":
        raise HTTPException(409, f"Job {job} has already ended: its state is {found.state}.")
    return found


@router.get("/jobs/{job}/results", responses=_errors(404, 409))
def get_results(service: CurrentService, job: Id) -> Results:
    """The run's results.json. A hidden test gives the totals only."""
    return service.redactor.record(service.run(job).results)


@router.get(
    "/jobs/{job}/samples",
    response_class=Response,
    responses={200: {"content": {_LINES: {}}}} | _errors(403, 404, 409),
)
def get_samples(service: CurrentService, job: Id) -> Response:
    """The run's samples.jsonl. A hidden test refuses."""
    if service.redactor.hidden:
        raise HTTPException(403, "A hidden test shows totals only.")
    lines = (service.run(job).path / SAMPLES).read_bytes().splitlines()
    return _lines(service.redactor.json(json.loads(line)) for line in lines)


@router.post("/compare", responses=_errors(400, 404, 409, 413))
def compare_jobs(service: ServiceInTurn, request: schema.CompareRequest) -> Comparison:
    """What changed from job a to job b, with paired intervals and p-values."""
    options = CompareOptions.given_in(request)
    service.redactor.require_totals(request.metrics or ())
    if service.redactor.hidden:
        options["turns"] = 0
    found = compare(service.run(request.a), service.run(request.b), **options)
    return service.redactor.record(found)


@router.post("/check", responses=_errors(400, 404, 409, 413))
def check_job(service: ServiceInTurn, request: schema.CheckRequest) -> Report:
    """The regression check of a job against another. Its verdict is pass, fail or inconclusive."""
    redactor, options = service.redactor, CheckOptions.given_in(request)
    redactor.require_totals(request.metrics or ())
    for name in options.keys() & {"tolerance", "floor", "ceiling"}:
        redactor.require_totals(options[name])
        # Finer thresholds would find a hidden total's other digits by bisection.
        options[name] = {metric: redactor.number(n) for metric, n in options[name].items()}
    run = service.run(request.job)
    found = check(run, service.run(request.baseline), **options)
    findings = [_for_a_client(finding, run, redactor.hidden) for finding in found.findings]
    return redactor.record(found.model_copy(update={"findings": findings}))


@router.get(
    BOARD,
    response_class=Response,
    responses={200: {"content": {media: {} for media in MEDIA_TYPES.values()}}, 304: {}},
)
def get_leaderboard(
    service: ServiceInTurn,
    request: Request,
    form: Annotated[Format, Query(alias="format", description="The page, or an export.")] = "html",
) -> Response:
    """The leaderboard of the jobs that are done. The page keeps itself up to date.

    In a browser, give the token as the password, with any user name.
    """
    version, text = service.boards.get(form, request["trusted"])
    headers = {"ETag": version, "Cache-Control": "private, no-cache"}
    if version in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(text, headers=headers, media_type=MEDIA_TYPES[form])


def _for_a_client(finding: Finding, run: Run, hidden: bool) -> Finding:
    reason = finding.reason
    for metric in run.results.metrics:  # the advice names the server's folder
        reason = reason.replace(retry_advice(run, metric), "To retry them, submit the job again")
    if hidden and finding.name.endswith((" floor", " ceiling")):
        # Its reason has as many digits of the value as it takes to tell it from the limit.
        reason = "a hidden test gives the verdict only"
    return finding.model_copy(update={"reason": reason})


def _lines(records: Iterator[object]) -> Response:
    def chunks() -> Iterator[str]:
        while chunk := "".join(f"{json.dumps(record)}\n" for record in islice(records, 200)):
            yield chunk

    return StreamingResponse(chunks(), media_type=_LINES)
