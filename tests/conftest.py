import contextlib
import io
import json
import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

from harness.cli.main import main
from harness.errors import InputError
from harness.estimators.metrics import CONTRADICTION
from harness.plugins import registry

_DATA = os.environ.get("HARNESS_DATA") and Path(os.environ["HARNESS_DATA"]).resolve()
_LOGGER = logging.getLogger("harness")

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # workers that each take every core crawl


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test works in its own folder, and finds no data unless it asks for `real_data`."""
    monkeypatch.chdir(tmp_path)
    for attribute in ("handlers", "propagate", "level"):  # the command line sets them
        monkeypatch.setattr(_LOGGER, attribute, getattr(_LOGGER, attribute))
    api_settings = [name for name in os.environ if name.startswith("OPENAI_")]
    for name in ("HARNESS_HOME", "HARNESS_DEBUG", "FORCE_COLOR", *api_settings):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HARNESS_DATA", str(tmp_path / "no-data"))
    monkeypatch.setenv("HARNESS_JUDGE_CACHE", "off")
    for plugins in (registry.TASKS, registry.METRICS, registry.BACKENDS):
        monkeypatch.setitem(vars(plugins), "_registered", {})
    cache = tmp_path.with_name(f"{tmp_path.name}.sqlite3")
    monkeypatch.setattr("harness.estimators.score_cache.location", lambda: cache)


@pytest.fixture(autouse=True)
def no_default_download(request, register):
    """`contradiction` is a default metric, whose models only tests marked `pretrained` load."""
    if request.node.get_closest_marker("pretrained"):
        return

    def prepare(job, options):
        if not (options.metrics or options.given().get("nli")):
            raise InputError("it is not under test.")
        return CONTRADICTION.prepare(job, options)

    register(registry.METRICS, "contradiction", replace(CONTRADICTION, prepare=prepare))


@pytest.fixture
def real_data(isolated, monkeypatch):
    if not _DATA:
        pytest.skip("needs the development data: set HARNESS_DATA")
    monkeypatch.setenv("HARNESS_DATA", str(_DATA))
    return _DATA


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a random two-layer Llama with a ChatML template. Do not change it."""
    from tests.tiny import save_model

    return save_model(tmp_path_factory.mktemp("tiny"))


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli():
    """Runs the command line in this process: `cli("run --task light_seen --model", folder)`."""

    def invoke(command, *arguments):
        out, err = io.StringIO(), io.StringIO()
        with (
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as stop,
        ):
            main([*command.split(), *map(str, arguments)])
        return Outcome(stop.value.code or 0, out.getvalue(), err.getvalue())

    return invoke


@pytest.fixture
def register(monkeypatch):
    """Adds a plugin for one test: `register(registry.METRICS, "name", metric)`."""
    from types import SimpleNamespace

    def add(target, name, plugin):
        point = SimpleNamespace(load=lambda: plugin, value=name)
        monkeypatch.setitem(registry._entry_points(target.group), name, point)

    return add
