"""Files that grow by one JSON line for each piece of finished work."""

import os
from collections.abc import Container, Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from harness.data.files import read_text
from harness.errors import InputError, explain

M = TypeVar("M", bound=BaseModel)


def read_lines(model: type[M], file: Path, only: Container[int] | None = None) -> Iterator[M]:
    """`only` has the places, from 0, of the lines that are wanted."""
    with file.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            # A last line without its newline was cut off by a kill or a full disk.
            if line.endswith(b"\n") and (only is None or number - 1 in only):
                yield parse(model, line, f"{file}, line {number},")


def restore(model: type[M], file: Path) -> list[M]:
    """The lines so far, for the holder of the lock. The file is then ready to be appended to."""
    with file.open("ab+") as lines:
        lines.seek(0)
        whole = sum(len(line) for line in lines if line.endswith(b"\n"))
    os.truncate(file, whole)
    return list(read_lines(model, file))


def parse(model: type[M], text: str | bytes, where: object) -> M:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{where} is damaged: {explain(error)}.") from None


class _Versioned(BaseModel):
    format: int


def read_versioned(model: type[M], file: Path, newest: int) -> M:
    """A stored JSON file of any format up to `newest`, which is checked before anything else."""
    text = read_text(file)
    if not 1 <= (version := parse(_Versioned, text, file).format) <= newest:
        raise InputError(
            f"{file} has format {version}, and this release reads up to format {newest}. "
            "Upgrade dialogue-harness."
        )
    return parse(model, text, file)
