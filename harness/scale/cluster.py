"""Connects to a Ray cluster, or starts one that keeps to this machine."""

import logging
import os
import secrets
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants, worker
from ray._private.authentication_test_utils import reset_auth_token_state
from ray._private.node import Node

from harness.errors import InputError
from harness.scale.reaper import reaping

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10


@contextmanager
def start(cpus: int, gpus: int) -> Iterator[None]:
    """Start a cluster on this machine. Its processes end with this one, however it ends."""
    # A TPU, once detected, is described by asking the cloud's metadata server.
    resources = {"num_cpus": cpus, "num_gpus": gpus, "resources": {"TPU": 0}}
    with reaping() as started, confined(), _session("Ray did not start", "local", **resources):
        started()
        yield


@contextmanager
def join(address: str) -> Iterator[None]:
    """Connect to an existing cluster, with its owner's token and settings."""
    failure = f"Cannot use the Ray cluster at {address}"
    if address != "auto":
        host, _, port = address.rpartition(":")
        try:  # Ray would go on trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        except OSError as error:
            raise InputError(f"{failure}: {error.strerror or error}.") from None
    with _session(failure, address):
        yield


@contextmanager
def confined() -> Iterator[None]:
    """Nodes that are started in here listen on loopback, ask for a token, and call nobody.

    Where Ray has no switch, a part of it is replaced. If a later Ray lacks that part, `patch`
    raises, so no cluster ever starts unconfined.
    """
    with ExitStack() as stack:
        stack.callback(reset_auth_token_state)
        stack.enter_context(
            _environment(
                RAY_USAGE_STATS_ENABLED="0",
                # Despite its name, this is what keeps a node on loopback on any system.
                RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
                RAY_AUTH_MODE="token",
                RAY_AUTH_TOKEN=secrets.token_hex(32),
                RAY_enable_worker_prestart="0",  # else there is an idle process for every core
                RAY_prestart_worker_first_driver="0",
            )
        )
        reset_auth_token_state()  # Ray keeps the mode and the token that it first saw
        # These were read from the environment on import. Under `uv run`, the second would move
        # the workers into a copy of the working directory.
        settings = {"ENABLE_RAY_CLUSTER": False, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}
        for name, value in settings.items():
            stack.enter_context(patch.object(ray_constants, name, value))
        # The API server probes cloud metadata even with the dashboard and usage reports off.
        # The other two serve an autoscaler and forward logs, and would only slow the start.
        for name in ("start_api_server", "start_monitor", "start_log_monitor"):
            stack.enter_context(patch.object(Node, name))
        yield


@contextmanager
def _session(failure: str, address: str, **resources: Any) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Ray installs its own handler
            stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        # Ray prints news of lost workers to stdout, which is for results.
        stack.enter_context(patch.object(worker, "print_to_stdstream", _note))
        stack.callback(ray.shutdown, wait_for_processes=True)
        try:
            # Else Ray swaps a loopback address for the outward one, which it has to look up.
            with patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **resources)
        except Exception as error:  # Ray raises plain ones, too
            reason = error.__cause__ or error
            if "node to connect to" in str(reason):
                raise InputError(f"{failure}: this machine is not one of its nodes.") from error
            raise InputError(f"{failure}: {reason}") from error
        yield


def _note(data: dict[str, list[str]], ignore_prefix: bool) -> None:
    log.debug("Ray: %s", "\n".join(data["lines"]))


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
