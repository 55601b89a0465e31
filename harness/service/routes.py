"""The routes that offer, take and manage jobs. Docstrings are their OpenAPI descriptions."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Header, Path, Query, Response, UploadFile
from fastapi.exceptions import HTTPException
from pydantic import Field

from harness.errors import InputError
from harness.service import schema
from harness.service.context import (
    LINES,
    CurrentService,
    CurrentTeam,
    Id,
    ServiceInTurn,
    errors,
    json_lines,
)
from harness.service.schema import OPEN, JobStatus, Offer, Order, State
from harness.service.uploads import receive

router = APIRouter()


class Submission(Order):
    predictions: UploadFile | None = Field(
        None, description="For a task: JSON Lines, a JSON array, CSV, TSV, or one reply a line."
    )
    logs: UploadFile | None = Field(None, description="For a character: recorded conversations.")


@router.get("/service")
def describe_the_service(service: CurrentService, team: CurrentTeam) -> Offer:
    """The challenges, tasks, characters, metrics, models and judges on offer, and your limits."""

    def left_today(task: str | None) -> int | None:
        return service.store.left_today(service.deployment.quota(team, task))

    offer = service.deployment.offer(team)
    offer.left_today = left_today(None)
    for challenge in offer.challenges:
        challenge.left_today = left_today(challenge.task)
    return offer


@router.get(
    "/tasks/{task}/prompts", response_class=Response, responses={200: {"content": {LINES: {}}}}
)
def get_prompts(
    service: ServiceInTurn,
    team: CurrentTeam,
    task: Annotated[str, Path(max_length=1000, description="One that the service offers.")],
    sample: Annotated[bool, Query(description="Use the bundled dialogues.")] = False,
    limit: Annotated[int | None, Query(ge=1, description="Only the first N dialogues.")] = None,
) -> Response:
    """What to reply to, as JSON Lines: dialogue_id, round, instruction and history.

    A hidden test has one round of each dialogue.
    """
    order = Order.parse({"task": task, "sample": sample, "limit": limit})
    service.deployment.admit_task(order, team)
    return json_lines(
        {
            "dialogue_id": round_.dialogue.id,
            "round": round_.number,
            "instruction": round_.dialogue.instruction,
            "history": [turn._asdict() for turn in round_.history],
        }
        for round_ in service.deployment.dataset(order).rounds
    )


@router.post(
    "/jobs",
    status_code=202,
    responses={200: {"model": JobStatus}} | errors(400, 409, 413, 429, 507),
)
def submit(
    service: CurrentService,
    team: CurrentTeam,
    form: Annotated[Submission, Form(media_type="multipart/form-data")],
    response: Response,
    idempotency_key: Annotated[
        str | None,
        Header(pattern=schema.KEY, description="Any text that is new for each submission."),
    ] = None,
) -> JobStatus:
    """Queue predictions or a model for a task, or logs or a model for a character's audit.

    A retry gets the first job back, with status 200.
    """
    order = Order.parse(form.model_dump(exclude={"predictions", "logs"}, exclude_defaults=True))
    if form.predictions if order.character else form.logs:
        raise InputError("A task takes a file of predictions, and a character a file of logs.")
    file = form.predictions or form.logs
    service.deployment.admit(order, file is not None, team)
    upload = receive(file.filename, file.file, service.settings) if file else None
    quota = service.deployment.quota(team, order.task)
    job, new = service.store.add(order, upload, idempotency_key, quota)
    service.pool.wake()
    response.status_code = 202 if new else 200
    return service.pool.with_progress(job)


@router.get("/jobs")
def list_jobs(
    service: CurrentService,
    team: CurrentTeam,
    state: Annotated[
        State | Literal["open"] | None,
        Query(description="Only jobs in this state. Open ones are queued or running."),
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1000, description="Most jobs to give.")] = 100,
    offset: Annotated[int, Query(ge=0, le=10**9, description="How many to skip.")] = 0,
    before: Annotated[
        int | None, Query(ge=1, le=10**15, description="Only jobs with a lower number.")
    ] = None,
) -> list[JobStatus]:
    """Your team's jobs, the newest first. The owner gets every team's."""
    states = () if state is None else OPEN if state == "open" else (state,)
    jobs = service.store.jobs(team.name, states, limit, offset, before)
    return list(map(service.pool.with_progress, jobs))


@router.get("/jobs/{job}", responses=errors(404))
def get_job(service: CurrentService, team: CurrentTeam, job: Id) -> JobStatus:
    """A job's state and progress."""
    return service.pool.with_progress(service.store.job(job, team.name))


@router.post("/jobs/{job}/cancel", responses=errors(404, 409))
def cancel(service: CurrentService, team: CurrentTeam, job: Id) -> JobStatus:
    """Take a job out of the queue, or stop its worker."""
    service.pool.cancel(service.store.job(job, team.name))
    if (found := service.store.job(job)).state != "cancelled":
        raise HTTPException(409, f"Job {job} has already ended: its state is {found.state}.")
    return found


@router.delete("/jobs/{job}", status_code=204, responses=errors(404, 409))
def delete(service: CurrentService, team: CurrentTeam, job: Id) -> None:
    """Remove a job that has ended, with its upload, its run and its row on the leaderboard."""
    service.store.delete(service.store.job(job, team.name))
