"""What requests cost, and the limit that `--max-cost` puts on one command."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from harness.errors import RunError
from harness.provider import Price, Spending, Usage

_MILLION = 1_000_000
_SETTLED = threading.Condition()


def priced(usage: Usage, price: Price | None) -> Usage:
    if price is None:
        return usage
    prompts = usage.prompt_tokens * price.input / _MILLION
    cost = prompts + usage.completion_tokens * price.output / _MILLION
    return usage.model_copy(update={"cost": cost, "prompt_cost": prompts})


@contextmanager
def reserved(spending: Spending, limit: float | None, most: float) -> Iterator[None]:
    """Set aside the `most` that a request may cost, so that those in flight cannot overspend."""
    with _SETTLED:
        while limit is not None and spending.spent + sum(spending.reserved) + most > limit:
            if not spending.reserved:
                raise RunError(
                    f"Stopped at --max-cost {limit:g}: this command spent {spending.spent:.4g}, "
                    f"and the next request may cost {most:.2g}. Repeat it, with the same limit or "
                    "another, to resume the run."
                )
            _SETTLED.wait()
        spending.reserved.append(most)
    try:
        yield
    finally:
        with _SETTLED:
            spending.reserved.remove(most)
            _SETTLED.notify_all()


def charge(spending: Spending, cost: float) -> None:
    with _SETTLED:
        spending.spent += cost
