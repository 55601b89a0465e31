"""Finds out who sent a request, and refuses it before its body is read if it cannot be served."""

import base64
import json
import re
from dataclasses import dataclass
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harness.service.accounts import Team
from harness.service.context import Service
from harness.service.schema import too_large

BOARD = "/leaderboard"
PROOF = "X-Harness-Login"
"""The header of a login's proof. Only the service's own origin can read that from the browser."""
MAX_FIELD_BYTES = 64 << 10
"""The limit of a JSON body, or of all of a form but its file."""

_STATIC = ("/", "/docs", "/openapi.json", "/static/swagger-ui-bundle.js", "/static/swagger-ui.css")
"""The paths that need no token. They are the same on every server, and hold no data."""
_PAGES = re.compile(rf"{BOARD}|/jobs/\w+/report")
_HEADERS = {
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


def bearer_token(request: HTTPConnection) -> str:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    return value.strip() if scheme.lower() == "bearer" else ""


@dataclass(frozen=True)
class AdmissionMiddleware:
    """Puts the sender's `Team` into the scope under `team`, or None on a public path."""

    app: ASGIApp
    service: Service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, upload = HTTPConnection(scope), _route(scope) == ("POST", "/jobs")
        limit = MAX_FIELD_BYTES + (self.service.settings.max_upload_mb << 20 if upload else 0)
        excess = too_large(limit) if upload else f"The body is over {limit >> 10} KiB."
        received = 0

        async def counted() -> Message:
            """Receive a part of the body and count it, since a chunked body declares no length."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, excess, {"Connection": "close"})
            return message

        async def protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            scope["team"] = self._admit(request)  # its few reads cost less than a thread would
            if int(request.headers.get("content-length", 0)) > limit:
                raise HTTPException(413, excess)
        except HTTPException as refusal:
            return await _refuse(request, refusal)(scope, receive, protected)
        return await self.app(scope, counted, protected)

    def _admit(self, request: HTTPConnection) -> Team | None:
        service, (method, path) = self.service, _route(request.scope)
        if method == "GET" and path in _STATIC:
            return None
        team = self._identify(request)
        if team is None:
            if (method, path) == ("GET", BOARD) and service.settings.public_leaderboard:
                return None
            detail = "The token is missing or wrong, or was revoked. Send it as a Bearer token."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        if (method, path) == ("POST", "/jobs"):
            quota = service.deployment.quota(team, None)
            if service.settings.challenges:  # which daily cap holds is said in the body
                quota = quota._replace(daily=None)
            service.store.require_room(request.headers.get("idempotency-key"), quota)
        return team

    def _identify(self, request: HTTPConnection) -> Team | None:
        accounts, route = self.service.accounts, _route(request.scope)
        if token := bearer_token(request):
            return accounts.by_token(token)
        if cookie := request.cookies.get(self.service.cookie):
            # A browser adds the cookie whichever page asks, so the cookie alone changes nothing.
            proof = request.headers.get(PROOF, None if route[0] == "GET" else "")
            return accounts.by_login(cookie, proof)
        # The same goes for a Basic login, which therefore opens only the board.
        return accounts.by_token(_basic_password(request)) if route == ("GET", BOARD) else None


def _route(scope: Scope) -> tuple[str, str]:
    return scope["method"], scope["path"]


def _basic_password(request: HTTPConnection) -> str:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    try:
        pair = base64.b64decode(value).decode() if scheme.lower() == "basic" else ""
    except ValueError:
        return ""
    return pair.partition(":")[2]


def _refuse(request: HTTPConnection, refusal: HTTPException) -> Response:
    """Return the refusal, or for a person who opened a page, the way to the login and back."""
    method, path = _route(request.scope)
    person = method == "GET" and "text/html" in request.headers.get("accept", "")
    if refusal.status_code == 401 and person and _PAGES.fullmatch(path):
        # The address is relative, so that it holds under a proxy's prefix too.
        root = "/".join([".", *(".." for _ in path.split("/")[2:])])
        return RedirectResponse(f"{root}/?next={quote(path[1:])}", 303)
    headers = {"Connection": "close", **(refusal.headers or {})}
    return problem(refusal.status_code, refusal.detail, headers)
