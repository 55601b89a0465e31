"""What a model answered inside lm-eval, as a provider, so that our own runner scores it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness.dialogue import Request, RoundKey
from harness.hashing import fingerprint
from harness.provider import Decoding, Identity, LikelihoodRequest, Likelihoods, Reply


@dataclass(repr=False)
class RecordedReplies:
    replies: dict[RoundKey, Reply] = field(default_factory=dict)
    weighed: dict[RoundKey, Likelihoods] = field(default_factory=dict)

    def __repr__(self) -> str:
        # lm-eval logs this once for each metric, beside the answers themselves.
        return "(scored over all dialogues)"

    def identity(self) -> Identity:
        return Identity(
            weights=fingerprint([sorted(self.replies.items()), sorted(self.weighed.items())])
        )

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        return enumerate(self.replies[request.key] for request in requests)


class Recorded(RecordedReplies):
    """Of a model that gives likelihoods too."""

    def likelihoods(
        self, questions: Sequence[LikelihoodRequest], decoding: Decoding
    ) -> Iterator[tuple[int, Likelihoods]]:
        return enumerate(self.weighed[question.request.key] for question in questions)
