"""Puts the gate, the routes and the pages together, and words every refusal alike."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from harness.errors import HarnessError
from harness.service import pages
from harness.service.boards import Boards
from harness.service.catalogue import Catalogue
from harness.service.gate import AdmissionMiddleware, problem
from harness.service.pool import WorkerPool
from harness.service.routes import Service, router
from harness.service.schema import Refusal
from harness.service.store import Store
from harness.util.version import __version__

_MAX_DETAIL = 2000


def create_app(catalogue: Catalogue, store: Store, token_digest: str) -> FastAPI:
    pool = WorkerPool(store, catalogue.settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with pool.running():
            yield

    app = FastAPI(
        title="dialogue-harness",
        summary="Submit predictions or a model for a task, and follow the job to its results.",
        version=__version__,
        docs_url=None,  # FastAPI's own pages load their scripts from other sites
        redoc_url=None,
        lifespan=lifespan,
        telemetry={"auto_configure": False},
    )
    boards = Boards(store, catalogue.disclosure, catalogue.settings.transcripts)
    app.state.service = Service(catalogue, store, pool, boards)
    app.include_router(router)
    app.include_router(pages.router)
    app.add_middleware(AdmissionMiddleware, token_digest, catalogue.offer, store)

    @app.exception_handler(Refusal)
    def refused(request: Request, refusal: Refusal) -> Response:
        return problem(refusal.status, refusal.detail)

    @app.exception_handler(HarnessError)
    def impossible(request: Request, error: HarnessError) -> Response:
        return problem(422, catalogue.disclosure.text(str(error)[:_MAX_DETAIL]))

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][1:] or first["loc"]))
        if first["type"] == "extra_forbidden":
            return problem(422, f"This service takes no option {field[:_MAX_DETAIL]!r}.")
        return problem(422, f"Invalid {field}: {first['msg']}."[:_MAX_DETAIL])

    return app
