"""Builds the web application, and starts the service on its folder."""

import logging
import secrets
import socket
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, closing

import uvicorn
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from harness.character.file import read_character
from harness.errors import HarnessError, InputError
from harness.service import pages, results, routes
from harness.service.accounts import Accounts, digest, new_secret
from harness.service.board_cache import BoardCache
from harness.service.boards import BOARDS
from harness.service.context import Service, errors
from harness.service.database import Database, storage_problem
from harness.service.deployment import Deployment
from harness.service.middleware import AdmissionMiddleware, problem
from harness.service.options import TOKEN, ServiceConfig, token_from_environment
from harness.service.pool import WorkerPool
from harness.service.redaction import Redactor, without_advice
from harness.service.store import Store
from harness.util.lock import hold
from harness.util.version import __version__

_SECONDS_TO_STOP = 5
_MODE = "hidden_test"
_MAX_DETAIL = 2000

log = logging.getLogger(__name__)


def serve(settings: ServiceConfig, announce: Callable[[str], None]) -> None:
    """Serve until the process is interrupted or terminated."""
    # A wrong name or file is refused before anything is stored.
    BOARDS.get(settings.board)
    deployment = Deployment(settings)
    for path in settings.characters.values():
        read_character(path.expanduser())
    folder, given = deployment.folder, token_from_environment()
    with ExitStack() as stack:
        try:
            stack.enter_context(hold(folder))
        except InputError as error:
            raise InputError(f"{error} Each server needs a HARNESS_HOME of its own.") from None
        database = stack.enter_context(closing(Database(folder)))
        listener = stack.enter_context(_listen(settings.host, settings.port))
        served = database.setting(_MODE)
        _require_same_mode(deployment, served)
        if settings.hidden_test:
            deployment.hidden_rounds.create(inherited=served is not None)
        deployment.load_challenges()
        database.settle(_MODE, str(settings.hidden_test))
        owner = digest(given) if given else _own_token(database, announce)
        app = create_app(deployment, Accounts(database, owner))
        host, port = listener.getsockname()[:2]
        announce(f"Serving at http://{f'[{host}]' if ':' in host else host}:{port}")
        log.info("Jobs are kept in %s.", folder)
        for kind, names in (("Models", deployment.models), ("Judges", deployment.judges)):
            log.info("%s on offer: %s.", kind, ", ".join(names) or "none")
        running = uvicorn.Config(
            app, log_level="warning", ws="none", timeout_graceful_shutdown=_SECONDS_TO_STOP
        )
        uvicorn.Server(running).run([listener])


def create_app(deployment: Deployment, accounts: Accounts) -> FastAPI:
    store = Store(accounts.database)
    service = Service(
        deployment,
        store,
        accounts,
        WorkerPool(store, deployment.settings),
        BoardCache(store, deployment),
        cookie=accounts.database.settle("cookie", f"harness-{secrets.token_hex(4)}"),
    )

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with service.pool.running(), closing(service.boards):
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
    app.state.service = service
    token = Depends(HTTPBearer(auto_error=False))  # the middleware checks what this declares
    for router in (routes.router, results.router, pages.router):
        app.include_router(router, dependencies=[token], responses=errors(401, 422))
    app.include_router(pages.public)
    app.mount("/static", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.add_middleware(AdmissionMiddleware, service)
    _explain_errors(app, deployment.redactor)
    return app


def _explain_errors(app: FastAPI, redactor: Redactor) -> None:
    """Answer every failure that has a known cause with a sentence that names it."""

    @app.exception_handler(HarnessError)
    def impossible(request: Request, error: HarnessError) -> Response:
        detail = redactor.text(str(error)[:_MAX_DETAIL])
        return problem(422, without_advice(detail, fixed=redactor.hidden))

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][1:] or first["loc"]))
        if first["type"] == "extra_forbidden":
            return problem(422, f"This service takes no option {field[:_MAX_DETAIL]!r}.")
        return problem(422, f"Invalid {field}: {first['msg']}."[:_MAX_DETAIL])

    @app.exception_handler(OSError)
    @app.exception_handler(sqlite3.OperationalError)
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: Exception) -> Response:
        # FastAPI blames the client for an upload that found no room in the temporary folder.
        if detail := storage_problem(error) or storage_problem(error.__cause__):
            log.error("Cannot store %s: %s.", request.url.path, error.__cause__ or error)
            return problem(507, detail)
        if not isinstance(error, HTTPException):
            raise error
        return await http_exception_handler(request, error)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer takes 40 ms
    return listener


def _require_same_mode(deployment: Deployment, served: str | None) -> None:
    """Refuse a change of mode: one open start would give away a hidden test's references."""
    settings = deployment.settings
    if served in (None, str(settings.hidden_test)):
        return
    if not settings.hidden_test:
        before, advice = "a hidden", "Pass --hidden-test"
    elif settings.challenges:
        before, advice = "an open", "For an open challenge, write hidden_test = false in [service]"
    else:
        before, advice = "an open", "Leave out --hidden-test"
    raise InputError(
        f"{deployment.folder} has served {before} test. {advice}, or set another HARNESS_HOME."
    )


def _own_token(database: Database, announce: Callable[[str], None]) -> str:
    """Make a token once, and return its hash, which is stored so that it outlasts a restart."""
    token = new_secret()
    stored = database.settle("token", digest(token))
    if stored == digest(token):
        announce(f"The owner's token, which is shown only this once: {TOKEN}={token}")
    else:
        log.info("The token is the one that was shown before. Set %s to use another.", TOKEN)
    return stored
