"""`harness serve`."""

from contextlib import suppress
from importlib.util import find_spec

from harness.cli.console import show
from harness.errors import InputError
from harness.service.options import ServeOptions, ServiceConfig


def serve(options: ServeOptions) -> None:
    """Take evaluation jobs over HTTP, and show a live leaderboard. The token is HARNESS_TOKEN."""
    if not all(map(find_spec, ("fastapi", "fastapi_offline", "uvicorn", "python_multipart"))):
        raise InputError("The service needs FastAPI: pip install 'dialogue-harness[service]'")
    from harness.service import server

    with suppress(KeyboardInterrupt):
        server.serve(ServiceConfig.load(options), announce=show)
