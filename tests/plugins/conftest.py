import sys

import pytest

from harness.plugins import registry


def rescan():
    for cached in (registry._scan, registry._built_in, registry._entry_points, registry.warn_once):
        cached.cache_clear()


@pytest.fixture
def use_site(monkeypatch):
    """Puts a folder of installed packages first on the path, ahead of the harness itself."""
    sites = []

    def add(site):
        sites.append(str(site))
        monkeypatch.syspath_prepend(site)
        rescan()

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    yield add
    rescan()
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(tuple(sites)):
            del sys.modules[name]
