"""Our end of the process in which ParlAI runs. `remote/` is the other end."""

import json
import os
import shlex
import signal
import socket
import subprocess
import tempfile
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from harness.errors import InputError

VARIABLE = "HARNESS_PARLAI_PYTHON"
DEFAULT_ENVIRONMENT = Path(".venv-parlai")

_HERE = Path(__file__).parent
_TAIL_BYTES, _TAIL_LINES = 2000, 8


class AgentFailure(Exception):
    """The agent raised an exception, or its process ended."""


def interpreter() -> Path:
    named = os.environ.get(VARIABLE)
    # Not resolved: an environment's interpreter is a link to one that lacks its packages.
    path = Path(named or DEFAULT_ENVIRONMENT / "bin" / "python").expanduser().absolute()
    if not path.is_file():
        raise _no_environment(f"{path} is not a file")
    return path


def _no_environment(reason: str) -> InputError:
    pip = DEFAULT_ENVIRONMENT / "bin" / "pip"
    return InputError(
        f"ParlAI needs an environment of its own, and {reason}. Set {VARIABLE} to the Python "
        f"of one, or build one with:\n  python3 -m venv {DEFAULT_ENVIRONMENT}\n"
        f"  {pip} install -r {shlex.quote(str(_HERE / 'requirements.txt'))}\n"
        f"  {pip} install --no-deps parlai==1.7.2"
    )


class AgentProcess:
    """Exchanges lines of JSON over a socket of their own, which nothing that prints can reach.

    The process is killed when this object is dropped, and kills itself when the socket closes.
    """

    def __init__(self) -> None:
        python, resources = interpreter(), ExitStack()
        weakref.finalize(self, resources.close)
        self._output = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        ours, theirs = socket.socketpair()
        self._socket = resources.enter_context(ours)
        self._answers = resources.enter_context(ours.makefile("rb"))
        with theirs:
            try:
                self._child = subprocess.Popen(
                    [python, "-u", _HERE / "remote" / "serve.py", str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=subprocess.STDOUT,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # so that its own children can be killed with it
                    env=os.environ | {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1"},
                )
            except OSError as error:
                raise _no_environment(f"{python} cannot be run: {error.strerror}") from None
        self._kill = weakref.finalize(self, _kill, self._child)
        try:
            self.versions: dict[str, str] = self.call("versions")
        except AgentFailure as failure:
            raise _no_environment(f"{python} cannot import it ({failure})") from None

    def call(self, method: str, **arguments: object) -> Any:
        line = b""
        try:
            self._socket.sendall(json.dumps([method, arguments]).encode() + b"\n")
            line = self._answers.readline()
        except ConnectionError:
            pass
        except BaseException:
            self._kill()  # or its late answer would be taken for the next call's
            raise
        if not line.endswith(b"\n"):
            raise AgentFailure(self._ending())
        answer = json.loads(line)
        if "error" in answer:
            raise AgentFailure(answer["error"])
        return answer["result"]

    def _ending(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout=5)
        self._kill()
        code = self._child.returncode
        how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"status {code}"
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _TAIL_BYTES))
        tail = self._output.read().decode(errors="replace").strip().splitlines()[-_TAIL_LINES:]
        said = "".join(f"\n  {line}" for line in tail)
        return f"its process ended with {how}" + (said and f". It last printed:{said}")


def _kill(child: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS gives the latter for the dead
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
