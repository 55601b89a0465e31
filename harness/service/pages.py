"""The pages for people, and the one login that serves them all."""

from functools import cache
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import HTTPException
from fastapi.responses import HTMLResponse

from harness.data.files import read_text
from harness.report.page import render_page
from harness.service.accounts import LOGIN_SECONDS
from harness.service.boards import MEDIA_TYPES, Format
from harness.service.context import CurrentService, errors
from harness.service.middleware import BOARD, bearer_token
from harness.service.schema import Session

_ASSETS = Path(__file__).parent / "assets"
_OWN_SITE_ONLY = {"Content-Security-Policy": "default-src 'self' 'unsafe-inline' data:"}

public = APIRouter(include_in_schema=False)
router = APIRouter()


@public.get("/")
def form() -> Response:
    return HTMLResponse(_form())


@public.get("/docs")
def reference() -> Response:
    page = read_text(_ASSETS / "docs.html").replace("/* login */", read_text(_ASSETS / "login.js"))
    return HTMLResponse(page, headers=_OWN_SITE_ONLY)


@router.post("/session", responses=errors(403))
def log_in(service: CurrentService, request: Request, response: Response) -> Session:
    """Log a browser in with the Bearer token. A program has no need of this."""
    if not (token := bearer_token(request)):
        raise HTTPException(403, "A login takes the token itself.")
    service.accounts.log_out(request.cookies.get(service.cookie, ""))
    login = service.accounts.log_in(token)
    _set_cookie(service.cookie, login.cookie, LOGIN_SECONDS, request, response)
    return Session(proof=login.proof)


@router.delete("/session", status_code=204)
def log_out(service: CurrentService, request: Request, response: Response) -> None:
    """End the browser's login."""
    service.accounts.log_out(request.cookies.get(service.cookie, ""))
    _set_cookie(service.cookie, "", 0, request, response)


@router.get(
    BOARD,
    response_class=Response,
    responses={200: {"content": {media: {} for media in MEDIA_TYPES.values()}}, 304: {}},
)
async def get_leaderboard(
    service: CurrentService,
    request: Request,
    form: Annotated[Format, Query(alias="format", description="The page, or an export.")] = "html",
) -> Response:
    """The leaderboard of all teams' jobs that are done. The page keeps itself up to date."""
    team = request["team"]  # None for a visitor to a public board
    version, text = await service.boards.get(form, owner=team is not None and team.is_owner)
    if version in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers={"ETag": version})
    return Response(text, headers={"ETag": version}, media_type=MEDIA_TYPES[form])


@cache
def _form() -> str:
    return render_page(_ASSETS / "service.html", ["login", "api", "jobs", "form"], connect=True)


def _set_cookie(name: str, value: str, seconds: int, request: Request, response: Response) -> None:
    # Behind a proxy, only the browser may know that it speaks TLS.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    # With no path, the cookie's is the folder of this route, whatever prefix a proxy adds.
    response.set_cookie(
        name, value, seconds, path=None, secure=secure, httponly=True, samesite="lax"
    )
