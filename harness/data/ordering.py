"""Puts each conversation's rows in order, by a column of numbers or times."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import product
from pathlib import Path

from harness.errors import InputError

log = logging.getLogger(__name__)

_SEPARATORS = re.compile(r"[\s.,/:-]+")
_DATES = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%d %b %Y", "%b %d %Y")
_TIMES = ("", " %H %M", " %H %M %S", " %H %M %S %f", " %I %M %p", " %I %M %S %p")
"""A spreadsheet that opens an ISO time saves it in its user's form, which is one of these."""


def row_orders(talks: Sequence[Sequence[str]], column: str, path: Path) -> list[list[int]]:
    """The order of each conversation's rows, given their cells in the column."""
    cells = dict.fromkeys(cell for talk in talks for cell in talk if cell)
    if not (found := [_orders(talks, places) for places in _readings(list(cells))]):
        log.warning(
            "%s: the column %s holds neither numbers nor times of one form, so the rows keep the "
            "file's order. Its first value is %r.",
            path,
            column,
            next(iter(cells)),
        )
        return [list(range(len(talk))) for talk in talks]
    first, *others = found
    for other in others:
        for talk, one, another in zip(talks, first, other, strict=True):
            if one != another:
                raise InputError(
                    f"{path}: the order of the rows depends on whether the {column} {talk[0]!r} "
                    "starts with its day or its month. Write times as in 2026-01-31 09:00:00."
                )
    return first


def _readings(cells: Sequence[str]) -> Iterator[dict[str, float]]:
    """The cells as numbers, in each way in which all of them can be read."""
    local = (partial(_local_time, date + time) for date, time in product(_DATES, _TIMES))
    readers: list[Callable[[str], float]] = [float, _iso_time, *local]
    for read in readers:
        with suppress(ValueError):
            yield {cell: read(cell) for cell in cells}
            if read in (float, _iso_time):
                return


def _orders(talks: Sequence[Sequence[str]], places: Mapping[str, float]) -> list[list[int]]:
    """Exports often put the newest first. Then rows with equal or blank places are reversed too."""
    known = ([places[cell] for cell in talk if cell] for talk in talks)
    trends = [(own[-1] > own[0]) - (own[-1] < own[0]) if own else 0 for own in known]
    usual, orders = sum(trends), []
    for talk, trend in zip(talks, trends, strict=True):
        rows = list(range(len(talk)))[:: -1 if (trend or usual) < 0 else 1]
        keys = [places[cell] for cell in talk] if all(talk) else None
        orders.append(sorted(rows, key=keys.__getitem__) if keys else rows)
    return orders


def _iso_time(cell: str) -> float:
    return datetime.fromisoformat(cell).timestamp()


def _local_time(form: str, cell: str) -> float:
    return datetime.strptime(_SEPARATORS.sub(" ", cell), form).timestamp()
