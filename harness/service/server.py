"""Starts the service on its folder."""

import logging
import secrets
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing

import uvicorn

from harness.errors import InputError
from harness.service.app import create_app
from harness.service.catalogue import Catalogue
from harness.service.gate import digest
from harness.service.options import TOKEN, ServiceConfig, token_from_environment
from harness.service.store import Store
from harness.util.lock import hold

_SECONDS_TO_STOP = 5
_MODE = "hidden_test"

log = logging.getLogger(__name__)


def serve(settings: ServiceConfig, announce: Callable[[str], None]) -> None:
    """Runs until it is interrupted or terminated."""
    catalogue = Catalogue(settings)
    folder, given = catalogue.folder, token_from_environment()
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
            catalogue.ledger.create(inherited=served is not None)
            catalogue.fix_hidden_rounds()
        store.settle(_MODE, str(settings.hidden_test))
        token_digest = digest(given.encode()) if given else _own_token(store, announce)
        app, offer = create_app(catalogue, store, token_digest), catalogue.offer
        host, port = listener.getsockname()[:2]
        announce(f"Serving at http://{f'[{host}]' if ':' in host else host}:{port}")
        log.info("Jobs are kept in %s.", folder)
        for kind, names in (("Models", offer.models), ("Judges", offer.judges)):
            log.info("%s on offer: %s.", kind, ", ".join(names) or "none")
        running = uvicorn.Config(
            app, log_level="warning", ws="none", timeout_graceful_shutdown=_SECONDS_TO_STOP
        )
        uvicorn.Server(running).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer takes 40 ms
    return listener


def _require_same_mode(store: Store, served: str | None, hidden: bool) -> None:
    """One start without the option would otherwise give away a hidden test's references."""
    if served not in (None, str(hidden)):
        before, advice = ("an open", "Leave out") if hidden else ("a hidden", "Pass")
        raise InputError(
            f"{store.folder} has served {before} test. "
            f"{advice} --hidden-test, or set another HARNESS_HOME."
        )


def _own_token(store: Store, announce: Callable[[str], None]) -> str:
    """Its hash is kept, so that waiting clients outlast a restart."""
    token = secrets.token_urlsafe(32)
    stored = store.settle("token", digest(token.encode()))
    if stored == digest(token.encode()):
        announce(f"The token, which is shown only this once: {TOKEN}={token}")
    else:
        log.info("The token is the one that was shown before. Set %s to use another.", TOKEN)
    return stored
