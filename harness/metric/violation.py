"""A reply that broke character, in the one shape that every check reports."""

from collections.abc import Container, Iterable
from typing import Literal

from harness.dialogue import RoundKey
from harness.util.record import Record

CONTRADICTION = "contradiction"
"""The rule against contradicting the character's sheet, or an earlier turn."""


class Violation(Record):
    """One line of `violations.jsonl`."""

    dialogue_id: str
    round: int
    rule: str
    found_by: Literal["exact", "judge", "nli"]
    quote: str
    """The offending words, exactly as the reply has them."""
    reason: str
    sheet_line: str | None = None
    """The line of the character's sheet that it conflicts with."""
    earlier_round: int | None = None
    """The earlier round that it conflicts with."""
    probe: str | None = None
    """The question, if the quote is from a fork and so not from the conversation itself."""
    metric: str = ""
    """The metric that reported it. The run fills this in."""

    @property
    def key(self) -> RoundKey:
        return self.dialogue_id, self.round

    @property
    def suspected(self) -> bool:
        """Whether only the local NLI check found it, which makes it too unsure to count."""
        return self.found_by == "nli" and self.probe is None


class RuleLimit(Record):
    """What `check` holds a run to, with or without a baseline."""

    allow: float = 0.0
    """The share of dialogues that may break the rule."""
    checked: bool = True
    """False if nothing could test the rule, such as one that needs a judge."""


def without_reviewed(found: Iterable[Violation], reviewed: Container[RoundKey]) -> list[Violation]:
    """Drop suspicions about turns that a judge has read. It has reported those that it confirms."""
    return [v for v in found if not (v.suspected and v.key in reviewed)]
