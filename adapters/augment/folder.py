"""The folder that `augment` writes: a data root, with a record of how it was made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.data.files import read_text
from harness.errors import InputError, RunError
from harness.hashing import fingerprint
from harness.provider import Decoding, Identity, Usage
from harness.store.journal import read_versioned
from harness.store.ownership import refuse_other
from harness.util.atomic import write_atomically
from harness.util.lock import hold
from harness.util.record import Key, Record

FORMAT = 1
PLAN, JOURNAL = "augmentation.json", "journal.jsonl"
REPORT, TABLE = "report.json", "report.md"


class AugmentationKey(Key):
    """Everything that decides the writer's answers. They are reused only under an equal plan."""

    format: int = FORMAT
    source: str
    """A hash of the training file."""
    model: str
    identity: Identity
    style: str
    prompt: str
    decoding: Decoding


class AugmentationReport(Record):
    format: int = FORMAT
    model: str
    style: str
    detector: str
    nli: str
    available: int
    """Dialogues in the training file, before any limit."""
    dialogues: int
    detected: int
    """Those that were skipped, because they already had a counterfactual sentence."""
    generated: int
    tries: int
    rejections: dict[str, int]
    pairs: dict[str, int]
    """New NLI pairs, by the label that the NLI model gave."""
    output_characters: int
    usage: Usage
    files: dict[str, str]
    """A hash of each augmented file, by its path in the folder."""

    def rows(self) -> list[tuple[str, str]]:
        """The first three are those of the thesis's Table 6.1."""
        asked = self.dialogues - self.detected
        counts = {
            "Total dialogues": self.dialogues,
            "Dialogues with a detected counterfactual sentence": self.detected,
            "Generated counterfactual sentences": self.generated,
            "Dialogues unchanged after every try": asked - self.generated,
            "Dialogues past --limit, also unchanged": self.available - self.dialogues or None,
            "Tries": self.tries,
            **{f"Rejected: {reason}": count for reason, count in self.rejections.items()},
            **{f"New model-labelled pairs: {label}": n for label, n in self.pairs.items()},
            "Output characters": self.output_characters,
            "Input tokens": self.usage.prompt_tokens or None,
            "Output tokens": self.usage.completion_tokens or None,
        }
        rows = [(name, f"{count:,}") for name, count in counts.items() if count is not None]
        shares = {"Dialogues accepted": asked, "Tries accepted": self.tries}
        return rows + [(name, f"{self.generated / n:.1%}") for name, n in shares.items() if n]

    def save(self, folder: Path) -> None:
        rows = [("Statistic", "Value"), ("---", "---:"), *self.rows()]
        write_atomically(folder / TABLE, (f"| {a} | {b} |\n".encode() for a, b in rows))
        write_atomically(folder / REPORT, [self.model_dump_json(indent=2).encode(), b"\n"])


def digest(path: Path) -> str:
    """Of the text, so that a copy with other line ends is the same data."""
    return fingerprint(read_text(path))


def refuse_other_content(folder: Path, plan: AugmentationKey) -> None:
    stored = (
        read_versioned(AugmentationKey, folder / PLAN, FORMAT)
        if (folder / PLAN).is_file()
        else None
    )
    refuse_other(folder, stored, plan, "augmentation", "exists, and augment did not write it")


@contextmanager
def claim(folder: Path, plan: AugmentationKey) -> Iterator[None]:
    with hold(folder):
        refuse_other_content(folder, plan)
        try:
            write_atomically(folder / PLAN, [plan.model_dump_json(indent=2).encode(), b"\n"])
            yield
        except OSError as error:
            raise RunError(
                f"{error}. The answers are kept, and the same command resumes."
            ) from error


def find_report(files: Sequence[Path]) -> AugmentationReport | None:
    """The report on these training files, if `augment` wrote them. Later changes are an error."""
    root = files[0].resolve().parent.parent
    if not (root / PLAN).is_file():
        return None
    if not (root / REPORT).is_file():
        raise InputError(f"The augmentation in {root} is unfinished. Repeat its command to resume.")
    report = read_versioned(AugmentationReport, root / REPORT, FORMAT)
    for file in files:
        if report.files.get(f"{file.parent.name}/{file.name}") != digest(file):
            raise InputError(
                f"{file} is not as augment wrote it. Repeat that command to restore it."
            )
    return report
