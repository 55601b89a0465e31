"""Answers `process.py`'s calls, one line of JSON each, until the socket closes."""

from __future__ import annotations

import importlib
import json
import os
import platform
import signal
import socket
import sys
import threading
import traceback
from pathlib import Path
from queue import SimpleQueue
from typing import Any


class Server:
    def versions(self) -> dict[str, str]:
        names = ("parlai", "torch")
        found = {name: str(importlib.import_module(name).__version__) for name in names}
        return {**found, "python": platform.python_version()}

    def load(self, agent: str, options: dict[str, Any]) -> Any:
        # This folder is a package here, under a name that no user's module is likely to have.
        loading = importlib.import_module("_harness_remote.loading")
        driver, description = loading.load(agent, options)
        self.reply, self.rank = driver.reply, driver.rank
        return description


def listen(channel: socket.socket, calls: SimpleQueue[bytes]) -> None:
    """Queue the calls, and end this process when the harness ends, even if the agent is busy."""
    try:
        for line in channel.makefile("rb"):
            calls.put(line)
    finally:
        os.killpg(0, signal.SIGKILL)


def reason(error: BaseException) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    if Path(frame.filename).parent == Path(__file__).parent and type(error) is ValueError:
        return str(error)  # one of our refusals
    return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv.pop()))
    # If the agent's own children held the socket, its crash would look like a long silence.
    channel.set_inheritable(False)
    os.register_at_fork(after_in_child=lambda: os.close(channel.detach()))
    package = sys.modules["_harness_remote"] = type(sys)("_harness_remote")
    package.__path__ = [str(Path(__file__).parent)]
    sys.path[:] = [*(path for path in sys.path if path not in package.__path__), str(Path.cwd())]
    server = Server()
    calls: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=listen, args=(channel, calls), daemon=True).start()
    while True:
        method, arguments = json.loads(calls.get())
        try:
            answer = json.dumps({"result": getattr(server, method)(**arguments)})
        except (Exception, SystemExit) as error:
            answer = json.dumps({"error": reason(error)})
        channel.sendall(answer.encode() + b"\n")


if __name__ == "__main__":
    main()
