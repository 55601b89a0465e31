"""From passages to an encoder's inputs."""

from collections.abc import Sequence
from typing import Any

from harness.classifier import Passage
from harness.errors import InputError

Row = dict[str, list[int]]


class PassageEncoder:
    """Tokenises and pads passages for one model, within its window."""

    def __init__(self, tokenizer: Any, model: Any = None, max_length: int | None = None) -> None:
        """Without the model, the window is the one that was saved with the tokenizer."""
        if tokenizer.pad_token is None:
            raise InputError(f"{tokenizer.name_or_path} is not an encoder: it has no pad token.")
        self.tokenizer = tokenizer
        limits = (max_length, tokenizer.model_max_length, model and _positions(model))
        self.max_length: int = min(limit for limit in limits if limit and limit > 0)

    def encode(self, passages: Sequence[Passage]) -> list[Row | None]:
        """Tokenise passages, dropping spare pieces until each fits. None is one that never does."""
        rows: list[Row | None] = [None] * len(passages)
        todo, dropped = list(range(len(passages))), 0
        while todo:
            attempts = self._tokenise([passages[index] for index in todo], dropped)
            for index, row in zip(todo, attempts, strict=True):
                if len(row["input_ids"]) <= self.max_length:
                    rows[index] = row
            todo = [i for i in todo if rows[i] is None and dropped < len(passages[i].spare)]
            dropped += 1
        return rows

    def encode_start(self, texts: Sequence[str]) -> list[Row]:
        """Tokenise as much of each text as fits."""
        return self._rows(texts, truncation=True, max_length=self.max_length)

    def fits(self, passage: Passage) -> bool:
        least = len(passage.spare)
        # Tokenising a million examples would take minutes, and few are anywhere near the limit.
        if 2 * len(f"{passage.first(least)}{passage.second}".encode()) + 16 <= self.max_length:
            return True
        return len(self._tokenise([passage], least)[0]["input_ids"]) <= self.max_length

    def pad(self, rows: Sequence[Row]) -> Any:
        return self.tokenizer.pad(list(rows), padding_side="right", return_tensors="pt")

    def _tokenise(self, passages: Sequence[Passage], dropped: int) -> list[Row]:
        texts = [
            p.first(dropped) if p.second is None else (p.first(dropped), p.second) for p in passages
        ]
        return self._rows(texts)

    def _rows(self, texts: Sequence[str | tuple[str, str]], **options: Any) -> list[Row]:
        # A "[SEP]" in a reply is text, and must not become the marker.
        columns = self.tokenizer(texts, split_special_tokens=True, verbose=False, **options)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _positions(model: Any) -> int | None:
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if (padding := getattr(table, "padding_idx", None)) is not None:
        return int(model.config.max_position_embeddings - padding - 1)  # RoBERTa counts from there
    return getattr(model.config, "max_position_embeddings", None)
