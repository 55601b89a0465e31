"""Hands chunks to Ray actors, streams their results back, and replaces those that are lost."""

import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import ray
from ray import exceptions
from ray._private.state import available_resources_per_node

from harness.errors import InputError, RunError
from harness.options import ScaleOptions
from harness.scale import cluster
from harness.scale.partition import Chunk, Placement, cut, place_workers
from harness.scale.replicas import Replica, ReplicaSpec

log = logging.getLogger(__name__)

ATTEMPTS = 3
PLACEMENT_TIMEOUT = 60.0
"""Seconds to wait for room on the cluster while no worker has any."""

_KEPT = "Finished work is kept, and the same command resumes it."
_LOSSES = (
    exceptions.RayActorError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
    exceptions.WorkerCrashedError,
)


class Actor:
    """A worker as the driver sees it. Ray neither restarts it nor repeats its calls: we do."""

    def __init__(self, placement: Placement, failed_starts: int = 0) -> None:
        remote: Any = ray.remote(num_cpus=placement.cpus, num_gpus=placement.gpus)(Replica)
        self.handle, self.failed_starts = remote.remote(), failed_starts
        self.state: Literal["unplaced", "opening", "idle", "busy"] = "unplaced"
        self.awaited: Any = self.handle.__ray_ready__.remote()
        self.chunk, self.sent = Chunk({}), list[int]()


class ActorPool:
    def __init__(self, replica: ReplicaSpec, placement: Placement) -> None:
        self.replica, self.placement = ray.put(replica), placement
        self.actors = [Actor(placement) for _ in range(placement.workers)]
        self.queue: deque[Chunk] = deque()

    def close(self) -> None:
        for actor in self.actors:
            ray.kill(actor.handle)

    def map(
        self, method: str, items: Sequence[object], dialogues: Sequence[str], *arguments: object
    ) -> Iterator[tuple[int, Any]]:
        """Yield the results of a provider's `method` over `items`, each index once."""
        self.queue = deque(cut(dialogues, self.placement.workers))
        deadline = time.monotonic() + PLACEMENT_TIMEOUT
        while self.queue or self._in("busy"):
            for actor in self._in("idle")[: len(self.queue)]:
                actor.state, actor.chunk = "busy", self.queue.popleft()
                actor.sent = list(actor.chunk.left)
                sent = [items[index] for index in actor.sent]
                actor.awaited = actor.handle.work.remote(method, sent, *arguments)
            awaited = {actor.awaited: actor for actor in self.actors if actor.state != "idle"}
            ray.wait(list(awaited), timeout=1)
            if len(self._in("unplaced")) < len(self.actors):
                deadline = time.monotonic() + PLACEMENT_TIMEOUT
            for ready in ray.wait(list(awaited), num_returns=len(awaited), timeout=0)[0]:
                yield from self._receive(awaited[ready])
            if time.monotonic() > deadline and len(self._in("unplaced")) == len(self.actors):
                raise RunError(
                    f"The Ray cluster has had no room for a worker ({_describe(self.placement)}) "
                    f"for {PLACEMENT_TIMEOUT:.0f} seconds. {_KEPT}"
                )
        if unplaced := len(self._in("unplaced")):
            log.info("%d of %d workers had no place on the cluster.", unplaced, len(self.actors))

    def _in(self, state: str) -> list[Actor]:
        return [actor for actor in self.actors if actor.state == state]

    def _receive(self, actor: Actor) -> Iterator[tuple[int, Any]]:
        """Take the one thing that `actor` has ready."""
        reference = next(actor.awaited, None) if actor.state == "busy" else actor.awaited
        try:
            answer: Any = None if reference is None else ray.get(reference)
        except exceptions.RayTaskError as error:
            raise error.cause from error
        except _LOSSES as error:
            self._replace(actor, error)
            return
        except exceptions.RayError as error:  # such as an exception that cannot be unpickled
            raise RunError(f"A worker failed: {_reason(error)} {_KEPT}") from error
        if actor.state == "unplaced":
            actor.state = "opening"
            actor.awaited = actor.handle.open.remote(self.replica, self.placement.cpus)
        elif answer is None:
            actor.state, actor.chunk = "idle", Chunk({})
        else:
            for warning in answer.warnings:
                log.warning("%s", warning)
            if actor.chunk.left.pop(index := actor.sent[answer.place], None) is not None:
                yield index, answer.result

    def _replace(self, actor: Actor, error: Exception) -> None:
        ray.kill(actor.handle)  # one that is only out of reach must not keep its resources
        chunk, reason = actor.chunk, _reason(error)
        failed_starts = 0 if actor.state == "busy" else actor.failed_starts + 1
        if failed_starts == ATTEMPTS:
            raise RunError(f"A worker was lost {ATTEMPTS} times before it was ready: {reason}")
        if chunk.left:
            chunk.losses += 1
            if chunk.losses == ATTEMPTS:
                raise RunError(
                    f"{ATTEMPTS} workers were lost on {_name(chunk)}. The last: {reason} {_KEPT}"
                )
            self.queue.append(chunk)  # last, so that the rest gets done if this one is at fault
        log.warning("A worker was lost: %s Turns to redo: %d.", reason, len(chunk.left))
        self.actors[self.actors.index(actor)] = Actor(self.placement, failed_starts)


@contextmanager
def open_pool(replica: ReplicaSpec, options: ScaleOptions) -> Iterator[ActorPool]:
    """Start workers on the cluster that is connected, else the one named, else a new one."""
    device, address = replica.spec.device, options.ray_address
    with ExitStack() as stack:
        if ray.is_initialized():
            if address not in (None, "auto", ray.get_runtime_context().gcs_address):
                raise InputError(f"This process is connected to a Ray cluster, and not {address}.")
        elif address:
            stack.enter_context(cluster.join(address))
        else:
            stack.enter_context(cluster.start(*_local_resources(options.workers or 1, device)))
        on_gpus = device == "cuda" or (device is None and "GPU" in ray.cluster_resources())
        free = available_resources_per_node()  # type: ignore[no-untyped-call]
        placement = place_workers(list(free.values()), options.workers, on_gpus)
        log.info("Starting workers: %d, with %s each.", placement.workers, _describe(placement))
        pool = ActorPool(replica, placement)
        stack.callback(pool.close)
        yield pool


def _local_resources(workers: int, device: str | None) -> tuple[int, int]:
    """The threads and the GPUs that a single process could use."""
    import torch

    gpus = 0 if device == "cpu" else torch.cuda.device_count()
    if 0 < gpus < workers:
        raise InputError(
            f"--workers {workers} needs a GPU for each, and this machine has {gpus}. "
            "Ask for fewer, or pass --device cpu."
        )
    return max(torch.get_num_threads(), workers), gpus


def _describe(placement: Placement) -> str:
    if placement.gpus:
        return "1 GPU"
    return "1 CPU" if placement.cpus == 1 else f"{placement.cpus} CPUs"


def _name(chunk: Chunk) -> str:
    first, *others = dict.fromkeys(chunk.left.values())
    return f"dialogues {first!r} to {others[-1]!r}" if others else f"dialogue {first!r}"


def _reason(error: Exception) -> str:
    """Ray's messages run to paragraphs of ids and guesses, with the cause in the last."""
    if isinstance(error, exceptions.OutOfMemoryError):
        return "its node ran out of memory, so try fewer --workers."
    if isinstance(error, exceptions.ActorUnavailableError):
        return "it could not be reached."
    last = str(error).strip().splitlines()[-1]
    if "worker process has died" in last:
        return "its process crashed or was killed, perhaps for want of memory."
    return f"{last.rstrip('.')}."
