"""Reading saved replies and custom dialogues, at one size and at ten times that."""

import argparse
import csv
import json
import random
import tempfile
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.timing import best_of, header, row
from harness.data.alignment import align
from harness.models.replay import read_replies
from harness.options import DataOptions
from harness.plugins import registry
from harness.task import Dataset

ROUNDS = 8


def write_lines(path: Path, records: Sequence[object]) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_dialogues(path: Path, count: int, rounds: int) -> Path:
    chance, words = random.Random(0), [f"word{n}" for n in range(5000)]

    def message(role: str) -> dict[str, str]:
        return {"role": role, "content": " ".join(chance.choices(words, k=12))}

    roles = ["system", *["user", "assistant"] * rounds]
    records = [{"id": f"d{n}", "messages": list(map(message, roles))} for n in range(count)]
    return write_lines(path, records)


def write_replies(folder: Path, data: Dataset) -> dict[str, Path]:
    rows = [
        {"dialogue_id": r.key[0], "round": r.number, "reference": r.reference, "reply": r.reference}
        for r in data.rounds
    ]
    with (folder / "replies.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    (folder / "replies.txt").write_text("\n".join(str(r["reply"]) for r in rows))
    episodes = [
        {
            "dialog": [
                [{"text": query.text, "eval_labels": [reply.text]}, {"text": reply.text}]
                for query, reply in zip(d.turns[::2], d.turns[1::2], strict=True)
            ]
        }
        for d in reversed(data.dialogues)
    ]
    return {
        "JSON Lines": write_lines(folder / "replies.jsonl", rows),
        "CSV": folder / "replies.csv",
        "one a line": folder / "replies.txt",
        "world log": write_lines(folder / "log.jsonl", episodes),
    }


def measure(work: Callable[[], object]) -> str:
    seconds = best_of(2, work)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds:.2f} s, {peak / 1e6:.0f} MB"


def read_and_align(path: Path, data: Dataset) -> object:
    return align(read_replies(path, data.everything), data, path)


def column(dialogues: int, rounds: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as name:
        file = write_dialogues(Path(name, "dialogues.jsonl"), dialogues, rounds)
        load = partial(registry.TASKS.get("custom").load, DataOptions(data=file))
        cells, data = {"Custom dialogues": measure(load)}, load()
        for form, path in write_replies(Path(name), data).items():
            cells[f"Replies, {form}"] = measure(partial(read_and_align, path, data))
    return cells


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dialogues", type=int, default=10_000)
    count = parser.parse_args(arguments).dialogues
    shapes = [(count // 10, ROUNDS), (count, ROUNDS), (max(1, count * ROUNDS // 1000), 1000)]
    columns = [column(*shape) for shape in shapes]
    header("Reading", *(f"{dialogues:,} x {rounds:,} rounds" for dialogues, rounds in shapes))
    for name in columns[0]:
        row([name, *(cells[name] for cells in columns)])


if __name__ == "__main__":
    main()
