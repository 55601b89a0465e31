"""A sequence whose items are made when they are read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload


@dataclass(frozen=True)
class Mapped[T](Sequence[T]):
    """`function` of each of `items`, of which none is kept.

    Each request holds all earlier turns, so a list of a dialogue's requests grows with the square
    of its length.
    """

    function: Callable[[Any], T]
    items: Sequence[Any]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[T]:
        return map(self.function, self.items)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return list(map(self.function, self.items[index]))
        return self.function(self.items[index])
