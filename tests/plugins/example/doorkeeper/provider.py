import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import InputError
from harness.data.files import read_text
from harness.dialogue import Request
from harness.hashing import fingerprint
from harness.provider import Backend, Decoding, Identity, Reply


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


class Lookup:
    def __init__(self, path: Path) -> None:
        self.lines = [line for line in read_text(path).split("\n") if line.strip()]
        if not self.lines:
            raise InputError(f"{path} has no lines to answer with.")

    def identity(self) -> Identity:
        return Identity(weights=fingerprint(self.lines))

    def reply(self, requests: Sequence[Request], decoding: Decoding) -> Iterator[tuple[int, Reply]]:
        for index, request in enumerate(requests):
            heard = words(request.history[-1].text if request.history else "")
            yield index, Reply(max(self.lines, key=lambda line: len(words(line) & heard)))


BACKEND = Backend(
    names={"lookup:FILE": "Answers with the line of FILE that shares most words with the user's"},
    claims=lambda name: name.startswith("lookup:"),
    open=lambda spec, job: Lookup(Path(spec.model.removeprefix("lookup:"))),
)
