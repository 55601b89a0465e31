"""Ray is only ever started in a network namespace that has nothing but loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing import resource_tracker
from pathlib import Path

import psutil
import pytest

from tests.scale.puppet import ENTRY_POINTS

ROOT = Path(__file__).parents[2]
ENTER = ["unshare", "--map-root-user", "--net", sys.executable, "-m", "tests.scale.loopback"]


def run_inside(*arguments):
    """Runs pytest in a new namespace, and fails with its report. Skips where there can be none."""
    pytest.importorskip("ray")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Ray's socket paths must be short
        (metadata := Path(folder, "puppet-0.dist-info")).mkdir()
        (metadata / "METADATA").write_text("Name: puppet\nVersion: 0\n")
        (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
        env = os.environ | {"PYTHONPATH": f"{ROOT}:{folder}", "RAY_TMPDIR": folder}
        env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # none is needed, and they take seconds
        options = {"env": env, "cwd": ROOT, "text": True, "capture_output": True}
        try:
            subprocess.run([*ENTER, "true"], check=True, **options)
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"needs a network namespace: {getattr(error, 'stderr', error)}")
        tests = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--durations=9"]
        child = subprocess.run(
            [*ENTER, *tests, f"--basetemp={folder}/tests", *arguments], timeout=600, **options
        )
    print(child.stdout, child.stderr)
    assert child.returncode == 0
    assert " skipped" not in child.stdout.splitlines()[-1]


def require():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip(
            "starts Ray: test_on_ray.py runs it in a network namespace", allow_module_level=True
        )


def others():
    """The living processes in this namespace, apart from this one and multiprocessing's helper."""
    own, found = Path("/proc/self/ns/net").readlink(), []
    ours = {os.getpid(), resource_tracker._resource_tracker._pid}
    for process in psutil.process_iter():
        with suppress(OSError):  # it has ended, or is someone else's
            if Path(f"/proc/{process.pid}/ns/net").readlink() == own and process.pid not in ours:
                found.append(process)
    return found


def attempts_to_leave():
    """The kernel counts each connection, datagram or address look-up for which it had no route."""
    names, values = Path("/proc/self/net/snmp").read_text().splitlines()[:2]
    counts = dict(zip(names.split(), values.split(), strict=True))
    with suppress(FileNotFoundError):
        counts |= dict(map(str.split, Path("/proc/self/net/snmp6").read_text().splitlines()))
    return int(counts["OutNoRoutes"]) + int(counts.get("Ip6OutNoRoutes", 0))


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
