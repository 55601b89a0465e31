"""Reads one dialogue from each JSON record of a file."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, model_validator
from pydantic.fields import FieldInfo

from harness.data.files import read_text
from harness.data.records import blame, json_records, repeated, spelling
from harness.dialogue import Dialogue


class Fields(BaseModel):
    """Part of a record. Keys may be in any spelling, ids may be numbers, null is absent."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("expected a JSON object")
        given = [key for key, item in value.items() if item is not None]
        return dict(zip(_folded(cls, tuple(given)), map(value.get, given), strict=True))


@lru_cache(maxsize=256)
def _folded(model: type[Fields], keys: tuple[str, ...]) -> list[str]:
    """The keys as the model spells them. One whose value would be lost in silence is refused."""
    spellings = {name: _spellings(name, field) for name, field in model.model_fields.items()}
    known = {spelling(name): name for names in spellings.values() for name in names}
    folded = [known.get(spelling(key), key) for key in keys]
    if twice := repeated(folded):
        raise ValueError(f"an object has {twice!r} twice")
    strangers = {spelling(key): key for key in keys if spelling(key) not in known}
    for name, names in spellings.items():
        slips = get_close_matches(spelling(name), strangers, 1, 0.9)
        if slips and not set(names) & set(folded):
            raise ValueError(f"{strangers[slips[0]]!r} is not read. Write {name!r}")
    return folded


def _spellings(name: str, field: FieldInfo) -> list[str]:
    alias = field.validation_alias
    return list(map(str, alias.choices)) if isinstance(alias, AliasChoices) else [name]


class DialogueRecord(Fields):
    """The base class of a task's JSON record. Its `read` is the task's reader."""

    def dialogue(self, number: int) -> Dialogue:
        """The record as a dialogue, or a ValueError. `number` is its place in the file, from 1."""
        raise NotImplementedError

    @classmethod
    def records(cls, path: Path) -> Iterable[tuple[int, Any]]:
        """The file's records, each with the line on which it starts."""
        return json_records(read_text(path), path)

    @classmethod
    def read(cls, path: Path) -> Iterator[tuple[int, Dialogue]]:
        for number, (line, record) in enumerate(cls.records(path), start=1):
            with blame(path, line):
                dialogue = cls.model_validate(record).dialogue(number)
            yield line, dialogue
