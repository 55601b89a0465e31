"""The detector of counterfactual sentences: its corpus, and how one is trained and opened."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from harness.classifier import ClassifierOptions, ClassifierType, Passage
from harness.data.corpus import Corpus, Official, Source
from harness.data.files import clean_text, read_text
from harness.data.records import blame, table_records
from harness.errors import InputError
from harness.options import ScoringOptions
from harness.plugins import registry
from harness.training.checkpoint import Checkpoint
from harness.training.schedule import Schedule
from harness.util.progress import Progress

from . import trained
from .lazy import LazyClassifier
from .spec import LabelledPassage, TrainingSpec

NAME = "counterfactual"
LABELS = ("factual", NAME)
TRAIN, TEST = "EN_train.tsv", "EN_test.tsv"

AMCD = Corpus(
    folder="amcd",
    credit="O'Neill et al. 2021; CC BY-NC 4.0",
    files={
        TRAIN: Official("sha256:fa1d3db89f133725011f022e1e0bb9ba147b0e9b8b38e15f832ad6192070f7d1"),
        TEST: Official("sha256:ca0bbbc8d32e795526b21eba31c6b400e81c192f4d756bafa95c7b71375893d5"),
    },
    sources=(
        Source(
            "https://raw.githubusercontent.com/amazon-research/"
            "amazon-multilingual-counterfactual-dataset/"
            "3cc7de48bd8a1e8814dabe18697098f685e00d9e/data/{file}"
        ),
    ),
)

# Every sentence of a corpus passes through it, often on a CPU, so the default is small.
SMALL = "sentence-transformers/all-MiniLM-L6-v2"
THESIS = "google-bert/bert-base-multilingual-uncased"
SCHEDULE = Schedule(learning_rate=1e-5, batch_size=32, epochs=3, warmup=0.1)
SMALL_SCHEDULE = SCHEDULE.model_copy(update={"learning_rate": 1e-4})
MAX_LENGTH = 256


def train(task: str | None, options: ClassifierOptions, progress: Progress) -> Checkpoint:
    if task:
        registry.TASKS.get(task)
    if options.sample:
        raise InputError("AMCD is not bundled. Leave out --sample, and shorten with --limit.")
    paths = AMCD.locate([TRAIN, TEST], options.data)
    examples, held_out = (_examples(path, options.limit) for path in paths)
    base = options.base or (THESIS if options.protocol == "paper" else SMALL)
    schedule = (SMALL_SCHEDULE if base == SMALL else SCHEDULE).updated(options)
    if "max_length" not in options.model_fields_set:
        options = options.model_copy(update={"max_length": MAX_LENGTH})
    from . import trainer

    spec = TrainingSpec(NAME, AMCD.folder, base, LABELS, schedule, examples, held_out)
    return trainer.train(spec, options, progress)


def open_detector(name: str, options: ScoringOptions) -> LazyClassifier:
    return trained.load(trained.verified(name, NAME, "detector"), options)


def _examples(path: Path, limit: int | None) -> list[LabelledPassage]:
    examples = list(islice(_read(path), limit))
    if {example.label for example in examples} != set(LABELS):
        within = f" in its first {limit} rows" if limit else ""
        raise InputError(f"{path} needs both counterfactual and other sentences{within}.")
    return examples


def _read(path: Path) -> Iterator[LabelledPassage]:
    rows = filter(lambda record: record[1], table_records(read_text(path), path, ["sentence"]))
    for number, (line, row) in enumerate(rows):
        with blame(path, line):
            if (flag := row.get("is_counterfactual", "").strip()) not in ("0", "1"):
                raise ValueError("expected 0 or 1 in the column is_counterfactual")
            passage = Passage((clean_text(row["sentence"]),))
        yield LabelledPassage(passage, LABELS[int(flag)], number)


KIND = ClassifierType(train, open_detector)
