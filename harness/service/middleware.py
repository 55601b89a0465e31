"""Refuses a request before its body is read: for want of the token, of room, or for its size."""

import base64
import hashlib
import hmac
import json
from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from harness.service.schema import Offer, too_large
from harness.service.store import Store

BOARD = "/leaderboard"
MAX_FIELD_BYTES = 64 << 10
"""The limit of a JSON body, or of all of a form but its file."""

SWAGGER_UI = ("/static/swagger-ui-bundle.js", "/static/swagger-ui.css")
_STATIC = ("/", "/docs", "/openapi.json", *SWAGGER_UI)
"""The paths that need no token. They are the same on every server, and hold no data."""


def digest(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")


@dataclass(frozen=True)
class AdmissionMiddleware:
    app: ASGIApp
    token_digest: str
    offer: Offer
    store: Store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, route = Headers(scope=scope), (scope["method"], scope["path"])
        board, upload = route == ("GET", BOARD), route == ("POST", "/jobs")
        limit = MAX_FIELD_BYTES + (self.offer.max_upload_bytes if upload else 0)
        excess = too_large(limit) if upload else f"The body is over {limit >> 10} KiB."
        scope["trusted"] = hmac.compare_digest(digest(_token(headers, board)), self.token_digest)
        public = board and self.store.options.public_leaderboard
        try:
            if not (scope["trusted"] or public or (route[0] == "GET" and route[1] in _STATIC)):
                raise HTTPException(
                    401, "The token is missing or wrong. Send it as a Bearer token."
                )
            if int(headers.get("content-length", 0)) > limit:
                raise HTTPException(413, excess)
            if upload:
                await run_in_threadpool(self.store.require_room, headers.get("idempotency-key"))
        except HTTPException as refusal:
            extra = {"Connection": "close"}
            if refusal.status_code == 401:
                extra["WWW-Authenticate"] = 'Basic realm="Token as password"' if board else "Bearer"
            return await problem(refusal.status_code, refusal.detail, extra)(scope, receive, send)
        received = 0

        async def counted() -> Message:
            """Receive a part of the body and count it, since a chunked body declares no length."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, excess, {"Connection": "close"})
            return message

        return await self.app(scope, counted, send)


def _token(headers: Headers, board: bool) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    # A browser repeats a Basic login for any site that asks, so that opens nothing but the board.
    if board and scheme.lower() == "basic":
        try:
            return base64.b64decode(value.encode()).partition(b":")[2]
        except ValueError:
            return b""
    return value.strip().encode() if scheme.lower() == "bearer" else b""
