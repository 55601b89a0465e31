"""Stands in for a provider's bulk work, and has replicas of it do that work."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Self

from pydantic import JsonValue

from harness.dialogue import Request
from harness.errors import InputError
from harness.options import ScaleOptions
from harness.provider import (
    Decoding,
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
from harness.scale.replica import ReplicaSpec

if TYPE_CHECKING:
    from harness.scale.pool import ActorPool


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
    def _pool(self) -> "ActorPool":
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

    def check(self, questions: Sequence[LikelihoodRequest], decoding: Decoding) -> None:
        if isinstance(self.provider, SupportsCheck):
            self.provider.check(questions, decoding)

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        return self._pool.map("reply", requests, [r.key[0] for r in requests], decoding)

    def likelihoods(
        self, questions: Sequence[LikelihoodRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        return self._pool.map("likelihoods", questions, _dialogues(questions), decoding)

    def rank(self, questions: Sequence[LikelihoodRequest]) -> Iterator[tuple[int, list[float]]]:
        return self._pool.map("rank", questions, _dialogues(questions))


def _dialogues(questions: Sequence[LikelihoodRequest]) -> list[str]:
    return [question.request.key[0] for question in questions]
