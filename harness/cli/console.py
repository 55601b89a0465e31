"""Terminal output: results on stdout; progress and messages on stderr."""

import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich import box
from rich.console import Console
from rich.table import Column, Table

from harness.util.progress import Advance

# Names and messages may hold users' text, so markup and emoji codes stay off.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SECONDS_BETWEEN_LINES = 15


def printable(text: str) -> str:
    """Text whose control characters cannot steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(message: str, style: str | None = None) -> None:
    stderr.print(printable(message), style=style, soft_wrap=True)


def show(line: str, style: str | None = None) -> None:
    stdout.print(printable(line), style=style, soft_wrap=True)


def show_table(columns: Sequence[str], rows: Iterable[Sequence[str]], numbers: int = 0) -> None:
    """Print a table whose last `numbers` columns are set to the right."""
    first = len(columns) - numbers
    table = Table(
        *(
            Column(name, justify="right" if i >= first else "left", overflow="fold")
            for i, name in enumerate(columns)
        ),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
    )
    for row in rows:
        table.add_row(*map(printable, row))
    # A pipe has no width, and wrapped cells would defeat grep.
    console = stdout if stdout.is_terminal else Console(markup=False, emoji=False, width=10_000)
    console.print(table)


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else "dim")


@contextmanager
def progress(label: str, total: int) -> Iterator[Advance]:
    """A bar with a time estimate at a terminal; in a log, a line now and then."""
    if not stderr.is_terminal:
        yield _line_printer(label, total)
        return
    from rich import progress as bars

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.fields[left]}"),
        console=stderr,
        refresh_per_second=2,
        redirect_stdout=False,
    ) as bar:
        task, clock = bar.add_task(label, total=total, left=""), _Clock(total)
        yield lambda count: bar.update(task, advance=count, left=clock.advance(count))


class _Clock:
    """Estimates from the whole stage so far, since batches finish in bursts."""

    def __init__(self, total: int) -> None:
        self.total, self.done, self.start = total, 0, time.monotonic()

    def advance(self, count: int) -> str:
        self.done += count
        if not 0 < self.done < self.total:
            return ""
        seconds = (time.monotonic() - self.start) * (self.total - self.done) / self.done
        return f"about {timedelta(seconds=round(seconds))} left"


def _line_printer(label: str, total: int) -> Advance:
    clock, printed = _Clock(total), time.monotonic()

    def advance(count: int) -> None:
        nonlocal printed
        left = clock.advance(count)
        if left and time.monotonic() - printed > _SECONDS_BETWEEN_LINES:
            printed = time.monotonic()
            say(f"{label}: {clock.done}/{total}, {left}")

    return advance
