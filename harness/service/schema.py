"""The request and response bodies that the service and its clients share."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from harness.comparison.options import CheckOptions, PairOptions
from harness.options import Settings
from harness.service.options import JobOptions

JOB_ID = r"^[0-9a-f]{16}$"
KEY = r"^[!-~]{1,200}$"

JobId = Annotated[str, Field(pattern=JOB_ID, description="The id of a job that is done.")]
State = Literal["queued", "running", "done", "failed", "cancelled"]
OPEN: tuple[State, ...] = ("queued", "running")


class _Body(Settings):
    model_config = ConfigDict(defer_build=False)  # FastAPI needs these built


class Order(JobOptions, _Body):
    """A task to evaluate on or a character to audit, with either a model or a file."""

    task: str | None = Field(None, max_length=1000, description="One that the service offers.")
    character: str | None = Field(
        None, max_length=1000, description="In place of a task: one that the service can audit."
    )
    model: str | None = Field(None, max_length=1000, description="One that the service offers.")


class JobProgress(BaseModel):
    label: str
    done: int
    total: int


class JobOutcome(BaseModel):
    """What a job has to tell besides its results."""

    error: str | None = Field(default=None, description="Why the job failed.")
    exit_code: int = Field(default=0, description="2 for bad input, 3 for work that did not end.")
    messages: list[str] = Field(default_factory=list)
    rounds: dict[int, int] = Field(default_factory=dict, description="The turns in each round.")
    unanswered: str | None = Field(default=None, description="Why some turn got no reply.")


class JobStatus(BaseModel):
    id: str
    number: int = Field(description="It is higher for a later job.")
    team: str | None = Field(description="Whose job it is. The owner's have none.")
    state: State
    order: dict[str, JsonValue] = Field(description="The fields that were submitted.")
    file: str | None = Field(description="The name of the uploaded file.")
    created: datetime
    finished: datetime | None
    crashes: int = Field(description="How often its worker died.")
    ahead: int = Field(description="Queued jobs whose turn comes first, while it is queued.")
    progress: JobProgress | None = None
    outcome: JobOutcome | None


class MetricTotal(BaseModel):
    """A metric's total, written as the leaderboard writes it."""

    label: str
    value: str
    interval: str
    qualifier: str


class JobSummary(BaseModel):
    """A job's results in words, for people."""

    figures: list[MetricTotal]
    notes: list[str] = Field(description="What the figures rest on, and what is missing.")
    complete: bool


class Challenge(BaseModel):
    """A task on which the organiser has fixed how every entry is scored."""

    task: str
    title: str
    description: str = ""
    metrics: dict[str, str] = Field(description="What each measures, the leading one first.")
    rank_by: str | None = Field(description="Without one, the first metric that applies ranks.")
    max_daily: int | None = None
    left_today: int | None = Field(default=None, description="Jobs that the cap still allows.")


class Offer(BaseModel):
    """What the token's team may name, and its limits."""

    version: str
    team: str | None = Field(default=None, description="The token's name. The owner's has none.")
    challenges: list[Challenge] = Field(default_factory=list)
    characters: list[str] = Field(default_factory=list)
    tasks: list[str]
    metrics: list[str]
    models: list[str]
    judges: list[str]
    hidden_test: bool
    max_upload_bytes: int
    max_queue: int
    max_daily: int | None
    left_today: int | None = Field(default=None, description="Jobs that the cap still allows.")


class CompareRequest(PairOptions, _Body):
    a: JobId
    b: JobId
    by: str | None = Field(None, description="The metric to pick the changed turns by.")
    turns: int = Field(5, ge=0, le=1000, description="How many of the most changed turns to give.")


class CheckRequest(CheckOptions, _Body):
    job: JobId
    baseline: JobId | None = Field(None, description="Without it, rules and limits are checked.")


class Session(BaseModel):
    proof: str = Field(description="Goes with the cookie, in the header X-Harness-Login.")


class Problem(BaseModel):
    detail: str


def too_large(limit: int) -> str:
    return f"The upload is over this service's limit of {limit >> 20} MiB."
