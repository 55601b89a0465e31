"""The provider for replies that already exist."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from harness.data.predictions import read_predictions
from harness.data.rows import Prediction
from harness.dialogue import Dialogue, Request, RoundKey
from harness.hashing import fingerprint
from harness.plugins import registry
from harness.provider import Decoding, Identity, Reply


def read_replies(path: Path, dialogues: Sequence[Dialogue] = ()) -> list[Prediction]:
    """The rows of a file of saved replies, in a built-in format or that of any provider."""
    formats = (backend.reply_format for backend in registry.BACKENDS.all().values())
    return read_predictions(path, filter(None, formats), dialogues)


@dataclass(frozen=True)
class Replay:
    replies: Mapping[RoundKey, str]
    is_record: ClassVar[bool] = True
    """It has only these replies, so it cannot be asked anything else."""

    def identity(self) -> Identity:
        return Identity(weights=fingerprint(list(self.replies.items())))

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        return enumerate(Reply(self.replies[request.key]) for request in requests)
