"""The provider for replies that already exist."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness.dialogue import Request, RoundKey
from harness.hashing import fingerprint
from harness.provider import Decoding, Identity, Reply


@dataclass(frozen=True)
class Replay:
    replies: Mapping[RoundKey, str]

    def identity(self) -> Identity:
        return Identity(weights=fingerprint(list(self.replies.items())))

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        return enumerate(Reply(self.replies[request.key]) for request in requests)
