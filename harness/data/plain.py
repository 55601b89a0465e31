"""One reply a line. Any text would pass for that, so what looks like another form is refused."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError

_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_NUMBERED = re.compile(r"(\d{1,9})(?:[.):] |[,;])")


def require_plain(lines: Sequence[str], path: Path) -> None:
    filled = [line.strip() for line in lines if line.strip()]
    if len(filled) > 1 and (doubt := _doubt(filled)):
        raise InputError(
            f"{path} is read as one reply a line, but {doubt} "
            "If that is all part of the replies, save them as JSON Lines."
        )


def _doubt(lines: Sequence[str]) -> str | None:
    if all("\t" in line for line in lines):
        return "every line has a tab. Add a header that names the column of replies `response`."
    if all(line.startswith(("{'", "['")) and line.endswith(("}", "]")) for line in lines):
        return "every line is a Python value. Write them with json.dumps, not print."
    if _count_up(lines):
        return "the lines are numbered. Remove the numbers."
    if _quoted_as_cells(lines):
        return "lines are quoted as a spreadsheet's cells are. Add a first line: response."
    return None


def _count_up(lines: Sequence[str]) -> bool:
    first = int(not lines[0].startswith("0"))
    numbers = (match and int(match[1]) for match in map(_NUMBERED.match, lines))
    return all(number == expected for expected, number in enumerate(numbers, start=first))


def _quoted_as_cells(lines: Sequence[str]) -> bool:
    """A model may put its speech in quotation marks, but not just where a cell would need them."""
    quoted = [line for line in lines if '"' in line]
    if not quoted or not all(map(_QUOTED.fullmatch, quoted)):
        return False
    insides = [line[1:-1] for line in quoted]
    if any('"' in inside for inside in insides):
        return True
    bare = [line for line in lines if '"' not in line]
    return bool(bare) and any(
        all(mark in inside for inside in insides) and not any(mark in line for line in bare)
        for mark in ",;"
    )
