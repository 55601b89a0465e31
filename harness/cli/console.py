"""Terminal output: results on stdout; progress and messages on stderr."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console

from harness.report.table import Table, terminal_text
from harness.util.progress import Advance

# Names and messages may hold users' text, so markup and emoji codes stay off.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)

_SECONDS_BETWEEN_LINES = 15


def say(message: str, style: str | None = None) -> None:
    stderr.print(terminal_text(message), style=style, soft_wrap=True)


def show(line: str, style: str | None = None) -> None:
    stdout.print(terminal_text(line), style=style, soft_wrap=True)


def show_table(columns: Sequence[str], rows: Iterable[Sequence[str]], numbers: int = 0) -> None:
    """Print a table whose last `numbers` columns are set to the right."""
    table = Table(columns=list(columns), rows=[list(row) for row in rows])
    # A pipe has no width, and wrapped cells would defeat grep.
    console = stdout if stdout.is_terminal else Console(markup=False, emoji=False, width=10_000)
    console.print(table.to_terminal(labels=len(columns) - numbers))


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else "dim")


@contextmanager
def progress(label: str, total: int) -> Iterator[Advance]:
    """Show a progress bar at a terminal, or print a line now and then in a log."""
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
    """Estimates the time left from the whole stage so far, since batches finish in bursts."""

    def __init__(self, total: int) -> None:
        self.total, self.done, self.start = total, 0, time.monotonic()
        self._first_wait: float | None = None

    def advance(self, count: int) -> str:
        self.done += count
        if not 0 < self.done < self.total:
            return ""
        elapsed = time.monotonic() - self.start
        self._first_wait = self._first_wait or elapsed
        if elapsed < 2 * self._first_wait:  # the rest of the first batch may be all but finished
            return ""
        seconds = elapsed * (self.total - self.done) / self.done
        return f"about {timedelta(seconds=round(seconds))} left"


def _line_printer(label: str, total: int) -> Advance:
    clock, printed = _Clock(total), time.monotonic()

    def advance(count: int) -> None:
        nonlocal printed
        left = clock.advance(count)
        if 0 < clock.done < total and time.monotonic() - printed > _SECONDS_BETWEEN_LINES:
            printed = time.monotonic()
            say(f"{label}: {clock.done}/{total}{left and ', '}{left}")

    return advance
