"""Reads the user's own labels: a run's `turns.csv`, or dialogues with a `label` on replies."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.agreement.labels import Labelled, LabelledSet, Vote
from harness.data.files import canonical, read_text
from harness.data.records import blame, spelling, table_records
from harness.data.rows import whole_number
from harness.dialogue import Dialogue, RoundKey, describe
from harness.errors import InputError
from harness.metric import Case
from harness.store.reader import Run
from harness.task import Dataset
from harness.util.text import clip, spreadsheet_text

MEANING = "1, yes, TRUE or bad means that the reply is at fault; 0, no, FALSE or ok that it is fine"
REPLY_LABELS = "reply_labels"
"""The field in which a task's reader keeps the `label` of each of the agent's turns."""

# A spreadsheet writes TRUE and FALSE in its user's language.
_AT_FAULT = """1 yes y true bad fail failed fault wrong broken inconsistent contradiction
out_of_character wahr vrai verdadero verdadeiro vero waar"""
_FINE = """0 no n false ok okay good pass passed fine right correct clean consistent
in_character falsch faux falso onwaar"""
_WORDS: dict[str, Vote] = (
    dict.fromkeys(_AT_FAULT.split(), True)
    | dict.fromkeys(_FINE.split(), False)
    | dict.fromkeys(["", "na", "n/a", "nan", "null"])
)
_ZERO_DECIMALS = re.compile(r"(?<=\d)[.,]0+$")
_LABEL_COLUMN = re.compile(r"labels?\d*")
_ID, _ROUND, _RESPONSE = map(spelling, ("dialogue_id", "round", "response"))
_NOT_A_LETTER = re.compile(r"[^a-z]")
_ENOUGH_LETTERS, _LETTERS_COMPARED = 8, 200


def vote(label: object) -> Vote:
    """What a label says. One that means nothing is a ValueError."""
    text = "" if label is None else str(label).strip()
    word = "_".join(_ZERO_DECIMALS.sub("", text).lower().split())
    if word not in _WORDS:
        raise ValueError(
            f"the label {clip(text, 40)!r} means nothing here. {MEANING}, and a blank that it is "
            "not labelled"
        )
    return _WORDS[word]


def read_turns(path: Path, run: Run) -> LabelledSet:
    """The replies of `run` that have a label in a table. Its rows may be sorted or filtered."""
    cases = {case.round.key: case for case in run.cases}
    ids = _spellings(run.manifest.data.dialogues)
    votes: dict[RoundKey, tuple[Vote, ...]] = {}
    lines: dict[RoundKey, int] = {}
    for line, cells in table_records(read_text(path), path, ["dialogue_id"]):
        row = {spelling(name): cell.strip() for name, cell in cells.items()}
        with blame(path, line):
            given = _votes(row) if row else ()
            if all(one is None for one in given):
                continue
            key = ids.get(row[_ID]) or ids.get(_as_number(row[_ID]), row[_ID]), _round(row)
            if key not in cases or cases[key].sample.response is None:
                raise ValueError(f"the run in {run.path} has no reply for {describe(key)}")
            _require_same_reply(row.get(_RESPONSE, ""), cases[key])
            if votes.setdefault(key, given) != given:
                raise ValueError(
                    f"{describe(key)} has another label on line {lines[key]}. For a second "
                    "person's labels, add a column named label_2"
                )
            lines.setdefault(key, line)
    replies = [
        Labelled(replace(case.round, dialogue=_held(case.round.dialogue)), case.reply, votes[key])
        for key, case in cases.items()
        if key in votes
    ]
    return _own(path, replies, len(cases))


def read_dialogues(path: Path, dataset: Dataset) -> LabelledSet:
    """The replies in a file of dialogues that have a `label`: one, or a list with one a person."""
    replies, logs = [], dataset.logged()
    for dialogue in logs.everything:
        labels = dialogue.extras.get(REPLY_LABELS, ())
        for round_, label in zip(dialogue.rounds(), labels, strict=False):
            try:
                votes = tuple(map(vote, label if isinstance(label, list) else [label]))
            except ValueError as error:
                raise InputError(f"{path}, {describe(round_.key)}: {error}.") from None
            if any(one is not None for one in votes):
                replies.append(Labelled(round_, dialogue.turns[round_.position].text, votes))
    return _own(path, replies, len(logs.rounds))


def _own(path: Path, replies: list[Labelled], total: int) -> LabelledSet:
    if not replies:
        raise InputError(f"No reply in {path} has a `label`. {MEANING}.")
    notes = [f"{MEANING}."]
    if left := total - len(replies):
        notes.append(f"Replies without a label are left out: {left:,} of {total:,}.")
    return LabelledSet(path.stem, str(path), replies, notes=notes)


def _votes(row: Mapping[str, str]) -> tuple[Vote, ...]:
    if not (labels := [cell for name, cell in row.items() if _LABEL_COLUMN.fullmatch(name)]):
        raise ValueError(f"there is no column named `label`. Add one: {MEANING}")
    return tuple(map(vote, labels))


def _round(row: Mapping[str, str]) -> int:
    if _ROUND not in row:
        raise ValueError("there is no column named `round`. Keep the one that turns.csv has")
    return whole_number(row[_ROUND])


def _spellings(ids: Collection[str]) -> dict[str, str]:
    """The dialogues' ids, under each form in which a spreadsheet may give them back."""
    forms = (_as_number, spreadsheet_text, str)  # of two that clash, the later is the closer
    return {form(name).strip(): name for form in forms for name in ids}


def _as_number(text: str) -> str:
    """An id as a spreadsheet sees it, to which 007 and 7.0 are both 7."""
    with suppress(ValueError):
        return str(whole_number(text))
    return text


def _require_same_reply(cell: str, case: Case) -> None:
    """Runs of one task share their ids, so only the text shows that labels are for another run.

    Spreadsheets rewrite accents, punctuation, numbers and very short texts, so those do not count.
    """
    given, said = (
        _NOT_A_LETTER.sub("", canonical(text).lower())[:_LETTERS_COMPARED]
        for text in (cell, case.reply)
    )
    if min(len(given), len(said)) >= _ENOUGH_LETTERS and given != said:
        raise ValueError(
            f"the response is {clip(cell, 60)!r}, but in the run {describe(case.round.key)} has "
            f"{clip(case.reply, 60)!r}. Are these the labels of another run?"
        )


def _held(dialogue: Dialogue) -> Dialogue:
    """A live dialogue as the log of what was said, so that it is not held again."""
    return replace(dialogue, live=None, logged=True) if dialogue.live else dialogue
