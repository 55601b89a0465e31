"""Matches saved replies to a task's rounds. Any doubt is an error that names the first bad row."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.data.naming import name_rounds
from harness.data.rows import Prediction, letters, query
from harness.dialogue import Round, RoundKey, describe
from harness.errors import InputError
from harness.task import Dataset

log = logging.getLogger(__name__)

Pairs = list[tuple[Round, Prediction]]


def align(rows: Sequence[Prediction], dataset: Dataset, path: Path) -> dict[RoundKey, str]:
    """A reply for every round in use. Under a limit, the file may also cover the rest."""
    everything = dataset.rounds
    if len(dataset.dialogues) < len(dataset.everything):
        everything = tuple(r for dialogue in dataset.everything for r in dialogue.rounds())
    filled = name_rounds([row for row in rows if not row.blank], dataset, everything, path)
    if any(row.dialogue is not None for row in filled):
        pairs = _by_id(filled, everything, path)
    else:
        numbered = iter(filled)
        rows = [row if row.blank else next(numbered) for row in rows]
        pairs = _by_order(rows, everything, len(dataset.rounds), path)
    for round_, row in pairs:
        _cross_check(round_, row, path)
    replies = {round_.key: row.reply for round_, row in pairs}
    if missing := [round_.key for round_ in dataset.rounds if round_.key not in replies]:
        raise InputError(
            f"{path} has no reply for {describe(missing[0])}: it covers "
            f"{len(dataset.rounds) - len(missing):,} of {len(dataset.rounds):,} rounds. "
            "To score the first N dialogues only, pass --limit N."
        )
    if unused := len(replies) - len(dataset.rounds):
        log.info("%s replies lie beyond --limit and are not scored.", f"{unused:,}")
    return {round_.key: replies[round_.key] for round_ in dataset.rounds}


def _by_id(rows: Sequence[Prediction], rounds: Sequence[Round], path: Path) -> Pairs:
    by_key = {round_.key: round_ for round_ in rounds}
    ids = {round_.dialogue.id for round_ in rounds}
    offset = _round_offset(rows)
    seen: Counter[str] = Counter()
    pairs: dict[RoundKey, tuple[Round, Prediction]] = {}
    for row in rows:
        if (dialogue := row.dialogue) is None or dialogue not in ids:
            problem = (
                f"the data has no dialogue {row.dialogue[:80]!r}"
                if row.dialogue
                else "other rows name their dialogue, and this one does not"
            )
            raise InputError(
                f"{path}, line {row.line}: {problem}. "
                f"The data's first is {rounds[0].dialogue.id!r}."
            )
        seen[dialogue] += 1
        key = dialogue, seen[dialogue] if row.round is None else row.round + offset
        if key not in by_key:
            note = " (the file's rounds count from 0)" if offset else ""
            raise InputError(f"{path}, line {row.line}: the data has no {describe(key)}{note}.")
        if key in pairs:
            raise InputError(
                f"{path}, line {row.line}: a second reply for {describe(key)}. "
                f"The first is on line {pairs[key][1].line}."
            )
        pairs[key] = by_key[key], row
    return list(pairs.values())


def _round_offset(rows: Sequence[Prediction]) -> int:
    return int(any(row.round == 0 for row in rows))


def _by_order(rows: Sequence[Prediction], rounds: Sequence[Round], used: int, path: Path) -> Pairs:
    chosen = _without_spacing(rows, {used, len(rounds)})
    pairs = list(zip(rounds, chosen, strict=False))
    offset = _round_offset(chosen)
    for round_, row in pairs:
        if row.round is not None and row.round + offset != round_.number:
            raise InputError(
                f"{path}, line {row.line}: round {row.round} stands where "
                f"{describe(round_.key)} belongs. A row is missing, extra or out of order."
            )
    if len(chosen) > used and len(chosen) != len(rounds):
        # A reference or query column can show where the extra row really is.
        for round_, row in pairs:
            _cross_check(round_, row, path)
        first = chosen[len(rounds) if len(chosen) > len(rounds) else used]
        whole = f" ({len(rounds):,} without --limit)" if used < len(rounds) else ""
        raise InputError(
            f"{path} has {len(chosen):,} replies for {used:,} rounds{whole}. "
            f"The first one too many is on line {first.line}."
        )
    return pairs


def _without_spacing(rows: Sequence[Prediction], counts: set[int]) -> Sequence[Prediction]:
    """The rows less the blank ones, unless the count comes out right with those as replies."""
    filled = [row for row in rows if not row.blank]
    if len(filled) in counts or any(row.reference or row.query or row.round for row in filled):
        return filled
    end = max((i + 1 for i, row in enumerate(rows) if not row.blank), default=0)
    for candidate in (rows, rows[:end]):
        if len(candidate) in counts:
            log.warning("%d blank rows are read as empty replies.", len(candidate) - len(filled))
            return candidate
    return filled


def _cross_check(round_: Round, row: Prediction, path: Path) -> None:
    for name, given, expected in (
        ("reference", row.reference, round_.reference),
        ("query", row.query, query(round_)),
    ):
        if given and expected and given != expected and letters(given) != letters(expected):
            raise InputError(
                f"{path}, line {row.line}: the {name} is {given.strip()[:80]!r}, but that of "
                f"{describe(round_.key)} is {expected[:80]!r}. A row is missing, extra or out "
                "of order, or the file was made for other data."
            )
