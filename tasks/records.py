"""Reads one dialogue from each JSON record of a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from harness.data.files import read_text
from harness.data.records import blame, field_name, json_records
from harness.dialogue import Dialogue


class Fields(BaseModel):
    """Part of a record. Keys may be in any letter case, ids may be numbers, null is absent."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            raise ValueError("expected a JSON object")
        return {field_name(key): item for key, item in value.items() if item is not None}


class DialogueRecord(Fields):
    def dialogue(self, number: int) -> Dialogue:
        """`number` is the record's place in its file, from 1. A flaw is a ValueError."""
        raise NotImplementedError

    @classmethod
    def read(cls, path: Path) -> Iterator[tuple[int, Dialogue]]:
        for number, (line, record) in enumerate(json_records(read_text(path), path), start=1):
            with blame(path, line):
                dialogue = cls.model_validate(record).dialogue(number)
            yield line, dialogue
