"""The folder that `augment` writes: a data root, with a record of how it was made."""

from collections.abc import Sequence
from pathlib import Path

from harness.data.files import read_text
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.provider import Decoding, Identity, Usage
from harness.store.claim import FolderKind
from harness.store.journal import read_versioned, write_json
from harness.util.atomic import write_atomically
from harness.util.record import Key, Record

FORMAT = 1
KEY, JOURNAL = "augmentation.json", "journal.jsonl"
REPORT, TABLE = "report.json", "report.md"


class AugmentationKey(Key):
    """Everything that decides the writer's answers. They are reused only under an equal key."""

    format: int = FORMAT
    source: str
    """A hash of the training file."""
    model: str
    identity: Identity
    style: str
    prompt: str
    decoding: Decoding


class AugmentationReport(Record):
    """How a finished augmentation was made, and its counts."""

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
        """The report as a table. The first three rows are those of the thesis's Table 6.1."""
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
        write_json(folder / REPORT, self)


def digest(path: Path) -> str:
    """A hash of a file's text, so that a copy with other line ends is the same data."""
    return fingerprint(read_text(path))


def _stored_key(folder: Path) -> AugmentationKey | None:
    file = folder / KEY
    return read_versioned(AugmentationKey, file, FORMAT) if file.is_file() else None


AUGMENTATION = FolderKind("augmentation", _stored_key, "exists, and augment did not write it")


def find_report(files: Sequence[Path]) -> AugmentationReport | None:
    """The report on these training files, if `augment` wrote them. Later changes are an error."""
    root = files[0].resolve().parent.parent
    if not (root / KEY).is_file():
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
