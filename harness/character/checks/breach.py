"""What a check found in one reply."""

from typing import Literal, NamedTuple

from harness.dialogue import RoundKey
from harness.metric.violation import Violation


class Breach(NamedTuple):
    """A violation that does not yet say where it is, or which kind of check found it."""

    rule: str
    quote: str
    reason: str
    sheet_line: str | None = None
    earlier_round: int | None = None
    probe: str | None = None

    def at(self, key: RoundKey, found_by: Literal["exact", "judge", "nli"]) -> Violation:
        return Violation(dialogue_id=key[0], round=key[1], found_by=found_by, **self._asdict())
