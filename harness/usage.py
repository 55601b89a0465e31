"""What requests to a remote model took, and what they really asked for."""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue


class Usage(BaseModel):
    """Of one answer, or of many added up. The counts are the server's own."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    requests: int = 0
    """Those that were answered. A refused or rate-limited request costs nothing."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    """A part of the prompt tokens."""
    reasoning_tokens: int = 0
    """A part of the completion tokens."""
    uncounted: int = 0
    """Requests for which the server gave no counts."""
    sent: list[dict[str, JsonValue]] = Field(default_factory=list)
    """Each set of parameters that was sent. Servers differ in which they take."""
    served: list[str] = Field(default_factory=list)
    """Each name that the server gave for the model that answered."""

    @classmethod
    def total(cls, parts: Iterable["Usage | None"]) -> Self:
        sums = dict(cls())
        for part in parts:
            for name, value in part or ():
                if isinstance(value, list):
                    sums[name] += [item for item in value if item not in sums[name]]
                else:
                    sums[name] += value
        return cls(**sums)
