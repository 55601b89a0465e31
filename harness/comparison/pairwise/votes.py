"""What a judge or some raters answered about two runs, as it is stored beside them."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from harness.comparison.pairwise.pair import CRITERIA, PAIRS
from harness.provider import Usage
from harness.store.journal import read_versioned
from harness.store.reader import Run
from harness.util.atomic import FileKind, save
from harness.util.record import Record

FORMAT = 1
VOTES = FileKind("a file of votes", r'\s*\{(?=.*"runs":)(?=.*"voters":)')

Choice = Literal["win", "tie", "loss"]
"""An answer, from the side of the first of the two runs."""

CHOICES: tuple[Choice, ...] = ("win", "tie", "loss")
OPPOSITE: dict[Choice | None, Choice] = {"win": "loss", "tie": "tie", "loss": "win"}


class Votes(Record):
    """The answers of one judge, or of all raters, about two runs."""

    format: int = FORMAT
    runs: tuple[str, str]
    """The digests of their transcripts."""
    judge: str | None = None
    """None for people."""
    signature: str
    voters: list[str]
    """The raters, or the two orders in which a judge saw the transcripts."""
    answers: dict[str, dict[str, list[Choice | None]]]
    """By criterion and dialogue, one for each voter."""
    usage: Usage | None = None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        sizes = {len(row) for rows in self.answers.values() for row in rows.values()}
        if sizes != {len(self.voters)} or self.answers.keys() - CRITERIA.keys():
            raise ValueError("its answers do not match its voters and the questions")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        return read_versioned(cls, path, FORMAT)

    def write(self, path: Path) -> None:
        save(path, self.model_dump_json() + "\n", VOTES)

    def by_voter(self) -> dict[str, dict[tuple[str, str], Choice | None]]:
        """Each voter's answers, by criterion and dialogue."""
        return {
            voter: {
                (criterion, dialogue): row[place]
                for criterion, rows in self.answers.items()
                for dialogue, row in rows.items()
            }
            for place, voter in enumerate(self.voters)
        }

    def seen_from(self, run: str) -> Votes:
        """The same votes, with the run that has this digest as the first."""
        if self.runs[0] == run:
            return self
        answers = {
            criterion: {dialogue: [OPPOSITE.get(c) for c in row] for dialogue, row in rows.items()}
            for criterion, rows in self.answers.items()
        }
        return self.model_copy(update={"runs": self.runs[::-1], "answers": answers})


def vote_files(run: Run) -> list[Path]:
    return sorted((run.path / PAIRS).glob("*/*.json"))
