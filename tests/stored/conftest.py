import errno
import shutil
from pathlib import Path

import pytest

from benchmarks.service import until
from tests.openai_server import Server

STORED = Path(__file__).parent / "format1"
PORT = 18731


class ServerOnStoredPort(Server):
    """A run records its server's port, so it resumes only on the one that it began with."""

    def server_bind(self):
        self.server_address = ("127.0.0.1", PORT)
        until(self._try_to_bind)

    def _try_to_bind(self):
        try:
            super().server_bind()
            self.server_activate()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False  # a test in another process has the port
        return True


@pytest.fixture(autouse=True)
def working_copy(isolated, tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def api():
    """The server behind the stored aliases. It answers "8" until a test sets its `answer`."""
    with ServerOnStoredPort() as server:
        yield server
