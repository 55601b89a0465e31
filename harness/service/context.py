"""The parts of a running service, and how its routes ask for them."""

import json
from asyncio import Lock
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated, Any

from fastapi import Depends, Path, Request, Response
from fastapi.exceptions import HTTPException
from fastapi.responses import StreamingResponse

from harness.service import schema
from harness.service.accounts import Accounts, Team
from harness.service.board_cache import BoardCache
from harness.service.deployment import Deployment
from harness.service.options import ServiceConfig
from harness.service.pool import WorkerPool
from harness.service.redaction import Redactor
from harness.service.store import Store
from harness.store.reader import Run

LINES = "application/x-ndjson"


@dataclass(frozen=True)
class Service:
    deployment: Deployment
    store: Store
    accounts: Accounts
    pool: WorkerPool
    boards: BoardCache
    cookie: str
    """The name of a login's cookie. It is this server's own, since cookies ignore ports."""
    turns: defaultdict[object, Lock] = field(default_factory=lambda: defaultdict(Lock))

    @property
    def settings(self) -> ServiceConfig:
        return self.deployment.settings

    def run(self, job: str, team: Team) -> tuple[Run, Redactor]:
        """Return the run of a team's job that is done, and the filter for what is read from it."""
        found = self.store.job(job, team.name)
        if found.state != "done":
            reason = f" {found.outcome.error}" if found.outcome else ""
            detail = f"Job {job} has no results: its state is {found.state}.{reason}"
            raise HTTPException(409, detail)
        redactor = self.deployment.redactor_of(found.order.get("character"))
        return Run(self.store.run_folder(job)), redactor


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _service_in_turn(request: Request) -> AsyncIterator[Service]:
    """Make the long requests to one route take turns, so that threads stay free for others.

    A team first waits for its own, so it never has more than one ahead of another team's.
    """
    service: Service = request.app.state.service
    route = request["endpoint"]
    async with service.turns[route, request["team"].name], service.turns[route]:
        yield service


async def _team(request: Request) -> Team:
    team: Team = request["team"]
    return team


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Declare a route's refusals for the OpenAPI document."""
    return {status: {"model": schema.Problem} for status in statuses}


def json_lines(records: Iterator[object]) -> Response:
    def chunks() -> Iterator[str]:
        while chunk := "".join(f"{json.dumps(record)}\n" for record in islice(records, 200)):
            yield chunk

    return StreamingResponse(chunks(), media_type=LINES)


CurrentService = Annotated[Service, Depends(_service)]
ServiceInTurn = Annotated[Service, Depends(_service_in_turn, scope="function")]
CurrentTeam = Annotated[Team, Depends(_team)]
Id = Annotated[str, Path(pattern=schema.JOB_ID, description="The job's id.")]
