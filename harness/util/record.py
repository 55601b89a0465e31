"""The base classes of what is stored as JSON."""

from collections import Counter
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from harness.hashing import fingerprint


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Key(Record):
    """Everything that decides what a folder holds."""

    @property
    def hash(self) -> str:
        return fingerprint(self.model_dump())

    def differences(self, other: Self) -> list[str]:
        """What differs, each as `field: ours, not theirs`."""
        ours, theirs = _flatten(self.model_dump()), _flatten(other.model_dump())
        uses = Counter(path[-1] for path in ours | theirs)
        return [
            f"{'.'.join(path) if uses[path[-1]] > 1 else path[-1]}: "
            f"{ours.get(path)}, not {theirs.get(path)}"
            for path in ours | theirs
            if ours.get(path) != theirs.get(path)
        ]


def _flatten(values: dict[str, Any], *within: str) -> dict[tuple[str, ...], Any]:
    """By their whole paths: a provider's settings may use any name, ours included."""
    flat: dict[tuple[str, ...], Any] = {}
    for name, value in values.items():
        path = (*within, name)
        flat |= _flatten(value, *path) if isinstance(value, dict) else {path: value}
    return flat
