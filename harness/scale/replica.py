"""What runs in a worker: one copy of the model, checked against the driver's."""

import logging
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, Self, get_args

from harness.data import config
from harness.errors import InputError
from harness.models.names import open_model
from harness.options import Dtype
from harness.provider import Identity, Job, ModelSpec
from harness.util.progress import silent
from harness.util.record import Key
from harness.util.version import __version__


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
