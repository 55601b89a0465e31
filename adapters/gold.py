"""`gold`: the reference replies, as a model. It shows each metric's ceiling."""

from harness.dialogue import describe
from harness.errors import InputError
from harness.models.replay import Replay
from harness.provider import Backend, Job, ModelSpec, Provider


def _open(spec: ModelSpec, job: Job) -> Provider:
    replies = {}
    for round_ in job.dataset.rounds:
        if round_.reference is None:
            raise InputError(f"gold has no reply for {describe(round_.key)}: it has no reference.")
        replies[round_.key] = round_.reference
    return Replay(replies)


BACKEND = Backend(
    {"gold": "The reference replies"}, claims=lambda name: name == "gold", open=_open, local=True
)
