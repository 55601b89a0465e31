"""Builds the web application, and starts the service on its folder."""

import logging
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from harness.errors import HarnessError, InputError
from harness.report.page import render_page
from harness.service.boards import BOARDS, BoardCache
from harness.service.deployment import Deployment
from harness.service.middleware import SWAGGER_UI, AdmissionMiddleware, digest, problem
from harness.service.options import TOKEN, ServiceConfig, token_from_environment
from harness.service.pool import WorkerPool
from harness.service.routes import Service, router
from harness.service.store import Store
from harness.util.lock import hold
from harness.util.version import __version__

_SECONDS_TO_STOP = 5
_MODE = "hidden_test"
_MAX_DETAIL = 2000
_FORM = Path(__file__).parent / "assets" / "service.html"
_NO_FRAMES = {"X-Frame-Options": "DENY"}
_OWN_SITE_ONLY = {"Content-Security-Policy": "default-src 'self' 'unsafe-inline' data:"}

log = logging.getLogger(__name__)


def serve(settings: ServiceConfig, announce: Callable[[str], None]) -> None:
    """Serve until the process is interrupted or terminated."""
    BOARDS.get(settings.board)  # a wrong name is refused before anything is stored
    deployment = Deployment(settings)
    folder, given = deployment.folder, token_from_environment()
    with ExitStack() as stack:
        try:
            stack.enter_context(hold(folder))
        except InputError as error:
            raise InputError(f"{error} Each server needs a HARNESS_HOME of its own.") from None
        store = stack.enter_context(closing(Store(folder, settings)))
        listener = stack.enter_context(_listen(settings.host, settings.port))
        served = store.setting(_MODE)
        _require_same_mode(store, served, settings.hidden_test)
        if settings.hidden_test:
            deployment.hidden_rounds.create(inherited=served is not None)
            deployment.fix_hidden_rounds()
        store.settle(_MODE, str(settings.hidden_test))
        token_digest = digest(given.encode()) if given else _own_token(store, announce)
        app, offer = create_app(deployment, store, token_digest), deployment.offer
        host, port = listener.getsockname()[:2]
        announce(f"Serving at http://{f'[{host}]' if ':' in host else host}:{port}")
        log.info("Jobs are kept in %s.", folder)
        for kind, names in (("Models", offer.models), ("Judges", offer.judges)):
            log.info("%s on offer: %s.", kind, ", ".join(names) or "none")
        running = uvicorn.Config(
            app, log_level="warning", ws="none", timeout_graceful_shutdown=_SECONDS_TO_STOP
        )
        uvicorn.Server(running).run([listener])


def create_app(deployment: Deployment, store: Store, token_digest: str) -> FastAPI:
    pool = WorkerPool(store, deployment.settings)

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
    redactor = deployment.redactor
    app.state.service = Service(deployment, store, pool, BoardCache(store, redactor), redactor)
    app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.add_middleware(AdmissionMiddleware, token_digest, deployment.offer, store)

    @app.get("/", include_in_schema=False)
    def form() -> Response:
        return HTMLResponse(render_page(_FORM, ["form"], connect=True), headers=_NO_FRAMES)

    @app.get("/docs", include_in_schema=False)
    def reference() -> Response:
        # The addresses are relative, so that the page works under a proxy's prefix too.
        script, style = (f".{path}" for path in SWAGGER_UI)
        page = get_swagger_ui_html(
            openapi_url="openapi.json",
            title=app.title,
            swagger_js_url=script,
            swagger_css_url=style,
            swagger_favicon_url="data:,",
        )
        return HTMLResponse(page.body, headers=_NO_FRAMES | _OWN_SITE_ONLY)

    @app.exception_handler(HarnessError)
    def impossible(request: Request, error: HarnessError) -> Response:
        return problem(422, redactor.text(str(error)[:_MAX_DETAIL]))

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][1:] or first["loc"]))
        if first["type"] == "extra_forbidden":
            return problem(422, f"This service takes no option {field[:_MAX_DETAIL]!r}.")
        return problem(422, f"Invalid {field}: {first['msg']}."[:_MAX_DETAIL])

    return app


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer takes 40 ms
    return listener


def _require_same_mode(store: Store, served: str | None, hidden: bool) -> None:
    """Refuse a change of mode: one open start would give away a hidden test's references."""
    if served not in (None, str(hidden)):
        before, advice = ("an open", "Leave out") if hidden else ("a hidden", "Pass")
        raise InputError(
            f"{store.folder} has served {before} test. "
            f"{advice} --hidden-test, or set another HARNESS_HOME."
        )


def _own_token(store: Store, announce: Callable[[str], None]) -> str:
    """Make a token once, and return its hash, which is stored so that it outlasts a restart."""
    token = secrets.token_urlsafe(32)
    stored = store.settle("token", digest(token.encode()))
    if stored == digest(token.encode()):
        announce(f"The token, which is shown only this once: {TOKEN}={token}")
    else:
        log.info("The token is the one that was shown before. Set %s to use another.", TOKEN)
    return stored
