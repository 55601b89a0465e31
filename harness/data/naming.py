"""Finds the columns of saved replies that hold dialogue ids and rounds, by what is in them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from harness.data.records import spelling
from harness.data.rows import Prediction, cell_text, whole_number
from harness.dialogue import Dialogue, Round
from harness.errors import InputError
from harness.task import Dataset

# A column's content decides. Its name counts only where small numbers could be either thing.
_NUMBER = "(?:id|uid|uuid|key|no|nr|num|number|idx|index)?"
_DIALOGUE = re.compile(f"(?:conv|convo|conversation|session|dialog|dialogue|chat|thread){_NUMBER}")
_ROUND = re.compile(f"(?:step|turn|round|exchange|message|msg|seq|sequence){_NUMBER}")
_ID_AND_ROUND = re.compile(r"(.+?)[-_:/#| ]{1,3}(?:(?:turn|round|step|t|r)[-_ ]?)?(\d{1,9})")

_KEY = re.compile(f"{_DIALOGUE.pattern}|.*(?:id|key|name|number|index|idx)")
_TOKEN = re.compile(r"\S{0,100}")
_RIGHT_PER_WRONG = 10

Column = list[str]
Ids = Mapping[str, str]
"""For each way to write an id, the id."""


def name_rounds(
    rows: Sequence[Prediction], dataset: Dataset, rounds: Sequence[Round], path: Path
) -> list[Prediction]:
    """The rows, each with its dialogue's id and its round's number if any column gives them.

    No row is blank, and `rounds` are all the data's, whatever its limit. A file that could be read
    in two ways is an `InputError`.
    """
    named = list(rows)
    if not any(row.others or row.dialogue is not None for row in rows):
        return named
    lengths = Counter(round_.dialogue.id for round_ in rounds)
    ids = _spellings({id_: id_ for id_ in lengths})
    has_ids = any(row.dialogue in ids for row in rows)
    has_rounds = any(row.round is not None for row in rows)
    columns = {} if has_ids and has_rounds else _other_columns(rows)
    if has_ids:
        named = [_respelled(row, ids) for row in rows]
    else:
        if rows[0].dialogue and _TOKEN.fullmatch(rows[0].dialogue):
            # These are meant as ids, so no other column may overrule them.
            candidates = {"dialogue_id": [row.dialogue or "" for row in rows]}
        else:
            candidates = columns = columns | _split_keys(columns, ids)
        if found := _sole(_id_columns(candidates, dataset, ids, lengths, path), _DIALOGUE, path):
            columns.pop(found[0], None)
            named = [row._replace(dialogue=id_) for row, id_ in zip(rows, found[1], strict=True)]
        else:
            _require_order(columns, lengths, path)
    if not has_rounds and (
        found := _sole(_round_columns(columns, named, rounds, path), _ROUND, path)
    ):
        named = [row._replace(round=n) for row, n in zip(named, found[1], strict=True)]
    return named


def _respelled(row: Prediction, ids: Ids) -> Prediction:
    id_ = ids.get(row.dialogue or "", row.dialogue)
    return row if row.dialogue == id_ else row._replace(dialogue=id_)


def _other_columns(rows: Sequence[Prediction]) -> dict[str, Column]:
    """The unread columns that could name a row, such as `meta.session` inside an object."""
    records = [row.others or {} for row in rows]
    columns = {}
    for key in records[0] | records[-1]:
        values = [record.get(key) for record in records]
        if isinstance(values[0], dict):
            objects = [value if isinstance(value, dict) else {} for value in values]
            for name in values[0]:
                columns[f"{key}.{name}"] = [cell_text(inner.get(name)) or "" for inner in objects]
        elif not all(isinstance(value, float) and value % 1 for value in values[:10]):
            # Fractions, such as timings, name nothing and are slow to write out.
            columns[key] = [cell_text(value) or "" for value in values]
    return columns


def _flat(record: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            inner = ((name, cell_text(item)) for name, item in value.items())
            yield from ((f"{key}.{name}", text) for name, text in inner if text)
        elif text := cell_text(value):
            yield key, text


def _bare(name: str) -> str:
    return spelling(name.rpartition(".")[2])


def _spellings(ids: Ids) -> Ids:
    """Each id as it is and, where that is clear, in another case or as 171.0 for 0171."""
    plain = {key: (key.lstrip("0") or "0") if key.isdigit() else key.lower() for key in ids}
    counts = Counter(plain.values())
    spellings = {
        written: ids[key]
        for key, form in plain.items()
        if counts[form] == 1
        for written in (form, f"{form}.0" if key.isdigit() else form.upper())
    }
    return spellings | dict(ids)


def _split_keys(columns: Mapping[str, Column], ids: Ids) -> dict[str, Column]:
    """A column of keys such as `a1_2`, as one column of ids and one of rounds."""
    for name, cells in columns.items():
        first = len(cells[0]) < 200 and _ID_AND_ROUND.fullmatch(cells[0])
        if first and first[1] in ids and cells[0] not in ids:
            keys = [key for cell in cells if (key := _ID_AND_ROUND.fullmatch(cell))]
            if len(keys) == len(cells) == len(set(cells)):
                return {f"{name}.id": [k[1] for k in keys], f"{name}.round": [k[2] for k in keys]}
    return {}


def _id_fields(dialogues: Sequence[Dialogue]) -> dict[str, Ids]:
    """The data's other fields that tell its dialogues apart, such as a log's `session_id`."""
    fields: dict[str, dict[str, str]] = {}
    for dialogue in dialogues:
        for name, text in _flat(dialogue.extras):
            fields.setdefault(_bare(name), {})[text] = dialogue.id
    return {
        name: _spellings(ids)
        for name, ids in fields.items()
        if len(ids) == len(dialogues) and _KEY.fullmatch(name)
    }


def _id_columns(
    columns: Mapping[str, Column], dataset: Dataset, own: Ids, lengths: Counter[str], path: Path
) -> dict[str, Column]:
    """The columns that hold ids, in the data's spelling. A cell that is no id stays as it is."""
    fields = _id_fields(dataset.everything)
    others = [ids for name, ids in fields.items() if _DIALOGUE.fullmatch(name)]
    found = {}
    for name, cells in columns.items():
        bare, counts = _bare(name), Counter(cells)
        if _ROUND.fullmatch(bare) and all(map(_is_number, counts)):
            continue
        for ids in (fields.get(bare, {}), own, *others):
            if _holds_ids(bare, counts, ids, lengths, len(dataset.dialogues)):
                given = [ids.get(cell, cell) for cell in cells]
                told = _DIALOGUE.fullmatch(bare) or bare in ("id", *fields)
                if told or not _counts_up(cells, lengths):
                    found[name] = given
                elif given != list(lengths.elements())[: len(given)]:
                    raise InputError(
                        f"{path}: the column {name!r} may hold the dialogues' ids, or only count. "
                        "Name it dialogue_id, or remove it."
                    )
                break
    return found


def _require_order(columns: Mapping[str, Column], lengths: Counter[str], path: Path) -> None:
    """Refuse a column of foreign ids, such as sessions, that does not fit the data's order."""
    for name, cells in columns.items():
        labels = list(dict.fromkeys(cells))
        if not (_DIALOGUE.fullmatch(_bare(name)) and labels[1:] and _TOKEN.fullmatch(labels[0])):
            continue
        pairs = set(zip(cells, lengths.elements(), strict=False))
        numbered = all(label.isdecimal() and len(label) < 8 for label in labels)
        if not len(pairs) == len(labels) == len({id_ for _, id_ in pairs}) or (
            numbered and labels != sorted(labels, key=int)
        ):
            raise InputError(
                f"{path}: the column {name!r} neither holds the data's ids, of which the first is "
                f"{next(iter(lengths))!r}, nor follows the data's order. A row is missing, extra "
                "or out of order, or the file was made for other data."
            )


def _is_number(cell: str) -> bool:
    return cell.removesuffix(".0").isdigit()


def _holds_ids(
    name: str, counts: Counter[str], ids: Ids, lengths: Mapping[str, int], used: int
) -> bool:
    """Whether the cells are meant as ids. A few wrong ones are then reported by their line."""
    known = {cell: count for cell, count in counts.items() if cell in ids}
    whole = sum(count == lengths[ids[cell]] for cell, count in known.items())
    if len(counts) > 1 and not all(map(_is_number, known)):
        return 2 * sum(known.values()) >= counts.total()
    # Ratings, seeds and row numbers are small numbers too, but they do not come once a round.
    named = name == "id" or bool(_DIALOGUE.fullmatch(name))
    repeats = 1 < len(counts) < counts.total()
    if not (unknown := counts.keys() - known.keys()):
        return 2 * whole > used or (named and repeats)
    slips = "0" not in unknown and (repeats or not any(map(_is_number, unknown)))
    return slips and 2 * whole > used  # with a 0, they are another tool's numbering


def _counts_up(cells: Column, lengths: Mapping[str, int]) -> bool:
    """Whether the cells are what numbering the rows, or the rounds in order, would give."""
    rounds = [n for length in lengths.values() for n in range(length)][: len(cells)]
    return any(
        cells == [str(n + start) for n in numbers]
        for numbers in (range(len(cells)), rounds)
        for start in (0, 1)
    )


def _round_columns(
    columns: Mapping[str, Column], rows: Sequence[Prediction], rounds: Sequence[Round], path: Path
) -> dict[str, list[int]]:
    """The columns that hold rounds, counted from 1."""
    found = {}
    last = max(round_.number for round_ in rounds) if columns else 0
    for name, cells in columns.items():
        values, distinct = {}, set(cells)
        if len(distinct) > 2 * last + 2 and not _ROUND.fullmatch(_bare(name)):
            continue
        for cell in distinct:
            if len(cell) < 20 and cell[:1].isdigit():
                with suppress(ValueError):
                    values[cell] = whole_number(cell)
        if len(values) < 2:
            continue
        offset = int(0 in values.values())
        pairs = list(zip(rows, cells, strict=True))
        keys = [(row.dialogue, values[cell] + offset) for row, cell in pairs if cell in values]
        if 2 * len(keys) > len(rows) and _holds_rounds(_bare(name), keys, rounds):
            for row, cell in pairs:
                if cell not in values:
                    raise InputError(
                        f"{path}, line {row.line}: the column {name!r} holds the rounds, "
                        f"so it needs a whole number, not {cell[:40]!r}."
                    )
            found[name] = [number for _, number in keys]
    return found


def _holds_rounds(
    name: str, keys: Sequence[tuple[str | None, int]], rounds: Sequence[Round]
) -> bool:
    """Whether the numbers are meant as rounds. A few wrong ones are then reported by their line."""
    named = bool(_ROUND.fullmatch(name))
    if keys[0][0] is None:
        numbers, expected = [n for _, n in keys], [round_.number for round_ in rounds[: len(keys)]]
        return sorted(numbers) == sorted(expected) or (named and max(numbers) <= max(expected))
    right = {round_.key for round_ in rounds}.intersection(keys)
    # A count of attempts is mostly 1 as well, so only the later rounds are evidence.
    if sum(number > 1 for _, number in right) >= _RIGHT_PER_WRONG * (len(keys) - len(right)):
        return True
    # Numbers such as a message's position are harmless, unless they contradict the rows' order.
    in_turn = pairwise(sorted(keys, key=lambda key: key[0] or ""))
    return named and any(a[0] == b[0] and a[1] >= b[1] for a, b in in_turn)


def _sole(
    found: Mapping[str, list[Any]], usual: re.Pattern[str], path: Path
) -> tuple[str, list[Any]] | None:
    """The one reading that the columns give. Of several, one under a usual name wins."""
    names = [name for name in found if usual.fullmatch(_bare(name))] or list(found)
    if other := next((name for name in names if found[name] != found[names[0]]), None):
        raise InputError(
            f"{path}: the columns {names[0]!r} and {other!r} could each say where a reply belongs. "
            "Name the dialogue's column dialogue_id, and the round's column round."
        )
    return (names[0], found[names[0]]) if names else None
