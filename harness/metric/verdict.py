"""What a check or a judge made of one reply, and the form in which that is stored."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, Self

from harness.provider import Usage

StoredVerdict = dict[str, Any]
"""A verdict as JSON: `score` holds its value, `retry` its state, and its evidence lies beside."""

State = Literal["done", "open", "gave_up"]

_FIELDS = ("reason", "quote", "problem", "attempts")


@dataclass(frozen=True)
class Verdict:
    """A score with its grounds, or the reason why there is no score."""

    value: Any = None
    """Usually a number, but any JSON value. None with no `problem`: the turn does not count."""
    reason: str | None = None
    quote: str | None = None
    """The words of the reply that decided it."""
    _: KW_ONLY
    evidence: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that it rests on, such as the judge's `text` or the `contradicted` sentences."""
    problem: str | None = None
    """Why a turn that should count has no value. It is reported as unscored."""
    state: State = "done"
    """An `open` one is asked for again. One that `gave_up` is only if its run is retried."""
    attempts: int = 0
    usage: Usage | None = None

    def __post_init__(self) -> None:
        if taken := self.evidence.keys() & {"score", "retry", "usage", *_FIELDS}:
            raise ValueError(f"A verdict stores {min(taken)!r} itself, so evidence cannot.")

    @classmethod
    def of(cls, stored: StoredVerdict | None) -> Self:
        """Read a stored verdict. One that is missing is open."""
        if stored is None:
            return cls(state="open")
        rest = dict(stored)
        value, retry, usage = (rest.pop(name, None) for name in ("score", "retry", "usage"))
        fields = {name: rest.pop(name) for name in _FIELDS if name in rest}
        if isinstance(retry, bool):
            fields["state"] = "open" if retry else "gave_up"
        return cls(value, evidence=rest, usage=usage and Usage.model_validate(usage), **fields)

    def stored(self) -> StoredVerdict:
        stored = {"score": self.value, **self.evidence}
        stored |= {name: value for name in _FIELDS if (value := getattr(self, name))}
        if self.state != "done":
            stored["retry"] = self.state == "open"
        if self.usage:
            stored["usage"] = self.usage.model_dump(exclude_defaults=True)
        return stored


def reopen(stored: StoredVerdict) -> None:
    """Have a verdict asked for again if its scorer gave up on it."""
    if stored.get("retry") is False:
        stored["retry"] = True
