"""A model's replicas: each worker's copy, checked against the driver's, and their stand-in."""

import logging
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple, Self, get_args

from pydantic import JsonValue

from harness.data import config
from harness.dialogue import Request
from harness.errors import InputError
from harness.models.names import open_model
from harness.options import Dtype, ScaleOptions
from harness.provider import (
    Decoding,
    Identity,
    Job,
    LikelihoodRequest,
    Likelihoods,
    ModelSpec,
    Provider,
    Remote,
    Reply,
    SupportsCheck,
    SupportsDescribe,
)
from harness.util.progress import silent
from harness.util.record import Key
from harness.util.version import __version__

if TYPE_CHECKING:
    from harness.scale.pool import ActorPool


class ReplicaIdentity(Key):
    """What has to be equal for two processes to give the same samples."""

    version: str
    identity: Identity


@dataclass(frozen=True)
class ReplicaSpec:
    """All that another process needs to open the driver's model."""

    spec: ModelSpec
    job: Job
    expected: ReplicaIdentity
    directory: Path
    home: Path

    @classmethod
    def of(cls, spec: ModelSpec, job: Job, identity: Identity) -> Self:
        pinned: dict[str, object] = {"train": False}  # the driver has seen to that
        if (dtype := identity.settings.get("dtype")) in get_args(Dtype):
            pinned["dtype"] = dtype  # its default depends on the device
        return cls(
            spec.model_copy(update=pinned),
            replace(job, progress=silent),
            ReplicaIdentity(version=__version__, identity=identity),
            Path.cwd(),
            config.home().resolve(),
        )


class ChunkResult(NamedTuple):
    place: int
    """The item's position in the chunk as it was sent."""
    result: Any
    warnings: list[str]


class Replica:
    def open(self, replica: ReplicaSpec, threads: int) -> None:
        os.environ["OMP_NUM_THREADS"] = str(threads)  # read when the provider imports torch
        os.environ["HARNESS_HOME"] = str(replica.home)
        with suppress(OSError):  # a Hub id or an absolute path needs no such folder on this node
            os.chdir(replica.directory)
        where, name = f"The worker on {socket.gethostname()}", replica.spec.model
        try:
            self.provider = open_model(replica.spec, replica.job)
            found = ReplicaIdentity(version=__version__, identity=self.provider.identity())
        except InputError as error:
            raise InputError(f"{where} cannot open {name}: {error}") from error
        if differences := found.differences(replica.expected):
            raise InputError(
                f"{where} was refused: its {name} is not the driver's ({'; '.join(differences)}). "
                "Every node needs the same files and the same version of dialogue-harness."
            )
        # From here on only: the driver has itself said whatever opening the model gives rise to.
        self.warnings: SimpleQueue[logging.LogRecord] = SimpleQueue()
        handler = QueueHandler(self.warnings)
        handler.setLevel(logging.WARNING)
        logging.getLogger("harness").addHandler(handler)

    def work(
        self, method: str, items: Sequence[object], *arguments: object
    ) -> Iterator[ChunkResult]:
        for place, result in getattr(self.provider, method)(items, *arguments):
            records = [self.warnings.get() for _ in range(self.warnings.qsize())]
            yield ChunkResult(place, result, [record.getMessage() for record in records])


class Replicas:
    """Sends a provider's bulk work to Ray workers, so that the driver loads no weights.

    Ray starts with the first work, so a finished run never starts it. Leaving the `with` block
    ends the workers.
    """

    def __init__(self, provider: Provider, spec: ModelSpec, job: Job, options: ScaleOptions):
        if isinstance(provider, Remote):
            raise InputError(
                f"--workers and --ray-address are for local models, and {spec.model} is behind "
                "an API. To send more requests at once, raise --concurrency."
            )
        if spec.device not in (None, "cpu", "cuda"):
            raise InputError(
                f"Each worker gets a GPU of its own, so they cannot all use {spec.device}. "
                "To choose the GPUs, set CUDA_VISIBLE_DEVICES."
            )
        if not find_spec("ray"):
            raise InputError(
                "--workers and --ray-address need Ray: pip install 'dialogue-harness[ray]'"
            )
        self.provider, self.spec, self.job, self.options = provider, spec, job, options
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.__dict__.pop("_pool", None)
        self._stack.close()

    @cached_property
    def _pool(self) -> ActorPool:
        identity = self.provider.identity()
        if identity.weights is None:
            raise InputError(
                f"{self.spec.model} has no hash of its weights, so nothing would show that its "
                "replicas are one model. Run it without --workers and --ray-address."
            )
        from harness.scale.pool import open_pool

        replica = ReplicaSpec.of(self.spec, self.job, identity)
        return self._stack.enter_context(open_pool(replica, self.options))

    def describe(self) -> dict[str, JsonValue]:
        found = self.provider.describe() if isinstance(self.provider, SupportsDescribe) else {}
        # The driver's device says nothing of other nodes'.
        return found | {"device": "a Ray cluster"} if self.options.ray_address else found

    def check(self, requests: Sequence[LikelihoodRequest], decoding: Decoding) -> None:
        if isinstance(self.provider, SupportsCheck):
            self.provider.check(requests, decoding)

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        return self._pool.map("reply", requests, [r.key[0] for r in requests], decoding)

    def likelihoods(
        self, requests: Sequence[LikelihoodRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        return self._pool.map("likelihoods", requests, _dialogues(requests), decoding)

    def rank(self, requests: Sequence[LikelihoodRequest]) -> Iterator[tuple[int, list[float]]]:
        return self._pool.map("rank", requests, _dialogues(requests))


def _dialogues(requests: Sequence[LikelihoodRequest]) -> list[str]:
    return [request.key[0] for request, _ in requests]
