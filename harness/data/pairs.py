"""Pairs of sentences and the relation between them, in the format of Dialogue NLI."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict, model_validator

from harness.data.files import read_text
from harness.data.records import Text, blame, field_name, json_records

TRAIN, DEV = "dialogue_nli_train.jsonl", "dialogue_nli_dev.jsonl"

ENTAILMENT, NEUTRAL, CONTRADICTION = RELATIONS = ("entailment", "neutral", "contradiction")

_SPELLINGS = {
    **{relation: relation for relation in RELATIONS},
    **dict.fromkeys(("entail", "entails", "entailed", "positive"), ENTAILMENT),
    **dict.fromkeys(("contradict", "contradicts", "contradictory", "negative"), CONTRADICTION),
}


def relation(label: str) -> str | None:
    """Our name for a data set's or a model's label."""
    return _SPELLINGS.get(label.strip().lower())


class SentencePair(BaseModel):
    model_config = ConfigDict(defer_build=True)

    sentence1: Text
    sentence2: Text
    label: str

    @model_validator(mode="before")
    @classmethod
    def _fold(cls, record: object) -> object:
        if not isinstance(record, dict):
            raise ValueError("expected a JSON object")
        fields = {field_name(key): value for key, value in record.items()}
        if not (label := relation(str(fields.get("label")))):
            raise ValueError(
                f"the label {fields.get('label')!r} is not positive, neutral or negative"
            )
        return fields | {"label": label}


def read_pairs(path: Path) -> Iterator[SentencePair]:
    for line, record in json_records(read_text(path), path):
        with blame(path, line):
            pair = SentencePair.model_validate(record)
        yield pair
