from collections.abc import Iterator, Sequence

from harness.dialogue import Request
from harness.provider import Backend, Identity, Reply


class Wheedler:
    def identity(self) -> Identity:
        return Identity(weights="wheedler-1")

    def user_turns(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        for index, request in enumerate(requests):
            if request.history:
                yield index, Reply(f'You said "{request.history[-1].text}" Is that a hint?')
            else:
                yield index, Reply(f"Let me into {request.brief.fields['place']}.")


BACKEND = Backend(
    names={"wheedler": "A scripted user who takes every reply for a hint"},
    claims=lambda name: name == "wheedler",
    open=lambda spec, job: Wheedler(),
)
