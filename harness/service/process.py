"""Processes that the server starts and talks to over a pipe. They end when the server does."""

import logging
import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from threading import Thread

from harness.service.options import TOKEN, ServiceConfig

Target = Callable[[Connection, ServiceConfig], None]

_SECONDS_TO_EXIT = 5


class ChildProcess:
    """A new Python process that runs `target` with the other end of `pipe`."""

    def __init__(self, target: Target, settings: ServiceConfig) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_main, args=(target, theirs, settings))
        self.process.start()
        theirs.close()

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def cause_of_death(self) -> str:
        self.process.join(_SECONDS_TO_EXIT)
        code = self.process.exitcode or 0
        if code >= 0:
            return f"it exited with status {code}"
        hint = ", as happens when memory runs out" if code == -signal.SIGKILL else ""
        return f"it was ended by signal {-code}{hint}"


def _main(target: Target, pipe: Connection, settings: ServiceConfig) -> None:
    # Sent to the whole process group, these are the server's to handle, and no crash of a job.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    os.environ.pop(TOKEN, None)
    Thread(target=_die_with_server, daemon=True).start()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("harness").setLevel(logging.INFO)
    with suppress(EOFError):  # the server has closed the pipe
        target(pipe, settings)


def _die_with_server() -> None:
    if server := multiprocessing.parent_process():
        server.join()
        os._exit(1)
