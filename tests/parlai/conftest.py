import json
import os
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

from harness.adapters.parlai.process import DEFAULT_ENVIRONMENT, VARIABLE

HERE = Path(__file__).parent
SAMPLE = Path(str(files("harness.tasks") / "samples" / "personachat_original.txt"))

_NAMED = os.environ.get(VARIABLE)
_PYTHON = Path(_NAMED or HERE.parents[1] / DEFAULT_ENVIRONMENT / "bin" / "python").absolute()


@pytest.fixture(scope="session")
def python():
    if not _NAMED and not _PYTHON.exists():
        pytest.skip(f"needs ParlAI's environment: run `make parlai`, or set {VARIABLE}")
    return _PYTHON


@pytest.fixture
def parlai(python, isolated, monkeypatch, tmp_path):
    """`parlai:` models work, and `agents.py` is in the working directory, as a user's would be."""
    monkeypatch.setenv(VARIABLE, str(python))
    monkeypatch.setenv("PARLAI_DATAPATH", str(tmp_path / "downloads"))
    shutil.copy(HERE / "inside" / "agents.py", tmp_path)
    yield
    assert not list(tmp_path.glob("downloads/*"))


def run_inside(python, script, *arguments, folder):
    """Runs a script of `inside/` in ParlAI's environment, and gives the JSON that it saved."""
    command = [python, HERE / "inside" / script, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "out.json").read_text())


def acts(log):
    """The agent's, from a world log."""
    episodes = map(json.loads, log.read_text().splitlines())
    return [act for episode in episodes for _, act in episode["dialog"]]
