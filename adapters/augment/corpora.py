"""The source data, and its augmented copy."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.data import pairs
from harness.data.files import read_text
from harness.data.records import json_records
from harness.dialogue import RoundKey
from harness.errors import InputError
from harness.options import DataOptions
from harness.plugins import registry
from harness.task import Dataset
from harness.util.atomic import write_atomically

from .folder import digest

FAMILY = "personachat"
UPSTREAM_LABELS = dict(zip(pairs.RELATIONS, ("positive", "neutral", "negative"), strict=True))


def training_files(dataset: Dataset, data: Path | None) -> list[Path]:
    """The paths of the dialogues' training file and of Dialogue NLI's."""
    return [
        *registry.CORPORA.get(FAMILY).locate(dataset.files, data),
        *registry.CORPORA.get("dnli").locate([pairs.TRAIN], data),
    ]


class Corpora:
    """The source files. They are read at once, so a bad one shows before an answer is paid for."""

    def __init__(self, dataset: Dataset, options: DataOptions) -> None:
        self.dialogues, self.pairs = training_files(dataset, options.data)
        self.records = [record for _, record in json_records(read_text(self.pairs), self.pairs)]
        list(pairs.read_pairs(self.pairs))
        self.lines = self.dialogues.read_bytes().splitlines(keepends=True)
        keys = [round_.key for dialogue in dataset.everything for round_ in dialogue.rounds()]
        numbers = [number for number, line in enumerate(self.lines) if b"\t" in line.strip()]
        if len(keys) != len(numbers):
            raise InputError(f"{self.dialogues} has a line whose reply is blank.")
        self.line_of = dict(zip(keys, numbers, strict=True))

    def write(
        self, folder: Path, replies: Mapping[RoundKey, str], new_pairs: Sequence[Any]
    ) -> dict[str, str]:
        """Write the augmented files, and return their hashes. Held-out files are only copied."""
        lines = list(self.lines)
        for key, reply in replies.items():
            lines[self.line_of[key]] = _with_reply(lines[self.line_of[key]], reply.encode())
        records = json.dumps([*self.records, *new_pairs]).encode()
        hashes = {}
        for name, source, content in (
            ("dnli", self.pairs, [records, b"\n"]),
            (FAMILY, self.dialogues, lines),
        ):
            corpus = registry.CORPORA.get(name)
            (target := folder / corpus.folder).mkdir(exist_ok=True)
            for other in (*corpus.files, "LICENSE"):
                if "train" not in other and (path := source.with_name(other)).is_file():
                    write_atomically(target / other, [path.read_bytes()])
            write_atomically(target / source.name, content)
            hashes[f"{corpus.folder}/{source.name}"] = digest(target / source.name)
        return hashes


def _with_reply(line: bytes, reply: bytes) -> bytes:
    """A line with another reply, which is also the last of its candidates."""
    text = line.rstrip(b"\t\r\n")
    cells = text.split(b"\t")
    cells[1] = reply
    if len(cells) == 4:
        cells[3] = b"|".join([*cells[3].split(b"|")[:-1], reply])
    return b"\t".join(cells) + line[len(text) :]
