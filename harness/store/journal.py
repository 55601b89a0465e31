"""Files that grow by one JSON line for each piece of finished work."""

import os
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from harness.data.files import read_text
from harness.errors import InputError, RunError, explain
from harness.util.atomic import write_atomically
from harness.util.progress import Progress


class Journal[M: BaseModel]:
    """A file of finished work, for the holder of its folder's lock. A key's last line wins."""

    def __init__(self, file: Path, model: type[M], key: Callable[[M], Hashable]) -> None:
        self.file, self.key = file, key
        with file.open("ab+") as lines:  # a line that was cut off goes, so the next starts afresh
            lines.seek(0)
            whole = sum(len(line) for line in lines if line.endswith(b"\n"))
        os.truncate(file, whole)
        self.latest = {key(line): line for line in read_lines(model, file)}

    def append(self, line: M) -> None:
        """Hand a line to the operating system, so that a kill cannot lose it."""
        with self.file.open("ab") as file:
            file.write(line.model_dump_json(exclude_unset=True).encode() + b"\n")
        self.latest[self.key(line)] = line


def ask_for_missing[Item, Result](
    label: str,
    items: Iterable[Item],
    missing: Callable[[Item], bool],
    ask: Callable[[list[Item]], Iterable[tuple[int, Result]]],
    progress: Progress,
    describe: Callable[[Item], str] = str,
) -> Iterator[tuple[Item, Result]]:
    """Yield each result that `ask` gives for the missing items, for the caller to store at once.

    An item that is still missing at the end is an error.
    """
    if not (todo := list(filter(missing, items))):
        return
    with progress(label, len(todo)) as advance:
        for index, result in ask(todo):
            yield todo[index], result
            if not missing(todo[index]):
                advance(1)
    if lost := list(filter(missing, todo)):
        raise RunError(f"{label}: nothing came back for {describe(lost[0])}.")


def read_lines[M: BaseModel](
    model: type[M], file: Path, only: Container[int] | None = None
) -> Iterator[M]:
    """Yield a file's whole lines, or `only` those at some places, which count from 0."""
    with file.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            # A last line without its newline was cut off by a kill or a full disk.
            if line.endswith(b"\n") and (only is None or number - 1 in only):
                yield parse(model, line, f"{file}, line {number},")


def write_json(file: Path, content: BaseModel) -> None:
    write_atomically(file, [content.model_dump_json(indent=2).encode(), b"\n"])


def parse[M: BaseModel](model: type[M], text: str | bytes, where: object) -> M:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{where} is damaged: {explain(error)}.") from None


class _Versioned(BaseModel):
    format: int


def read_versioned[M: BaseModel](model: type[M], file: Path, newest: int) -> M:
    """Read a JSON file of any format up to `newest`, which is checked before anything else."""
    text = read_text(file)
    if not 1 <= (version := parse(_Versioned, text, file).format) <= newest:
        raise InputError(
            f"{file} has format {version}, and this release reads up to format {newest}. "
            "Upgrade dialogue-harness."
        )
    return parse(model, text, file)
