"""Reads the files that raters saved from the page, and merges them into votes."""

import logging
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field, PositiveInt

from harness.comparison.pairwise.pair import CRITERIA, Pair
from harness.comparison.pairwise.votes import Choice, Votes
from harness.data.files import read_text
from harness.data.records import Text
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.store.journal import read_versioned
from harness.util.record import Record

from .page import FORMAT, KIND, first_on_left, study_id

log = logging.getLogger(__name__)


def _as_typed(choice: object) -> object:
    """A choice in any case or spacing, since raters fill in what they skipped in an editor."""
    return choice.strip().lower() or None if isinstance(choice, str) else choice


class RaterAnswer(Record):
    dialogue: str = Field(coerce_numbers_to_str=True)
    question: str
    choice: Annotated[Literal["left", "tie", "right"] | None, BeforeValidator(_as_typed)] = None


class Ratings(Record):
    format: int
    study: str
    rater: Annotated[Text, Field(min_length=1)]
    dialogues: PositiveInt
    """How many the page had."""
    answers: list[RaterAnswer]


class Missing(NamedTuple):
    rater: str
    dialogue: str
    question: str


def merge(pair: Pair, paths: Sequence[Path]) -> tuple[Votes, list[Missing]]:
    files = _one_for_each_rater(pair, paths)
    items = pair.items[: max(ratings.dialogues for ratings in files.values())]
    asked = [(item.id, criterion) for item in items for criterion in item.criteria]
    answers: dict[str, dict[str, list[Choice | None]]] = {}
    missing = []
    for path, ratings in files.items():
        given, sides = _choices(path, ratings, set(asked)), first_on_left(pair, ratings.format)
        for dialogue, criterion in asked:
            choice: Choice | None = None
            if (side := given.get((dialogue, criterion))) is None:
                missing.append(Missing(ratings.rater, dialogue, criterion))
            elif side == "tie":
                choice = "tie"
            else:
                choice = "win" if (side == "left") == sides[dialogue] else "loss"
            answers.setdefault(criterion, {}).setdefault(dialogue, []).append(choice)
    votes = Votes(
        runs=pair.digests,
        signature=f"human|questions:{fingerprint(CRITERIA)[:8]}|sides:shuffled|v:1",
        voters=[ratings.rater for ratings in files.values()],
        answers=answers,
    )
    return votes, missing


def add_raters(stored: Votes, new: Votes, path: Path) -> Votes:
    """The votes in `path` with the new ones. A rater's new answer replaces only their own."""
    if stored.signature != new.signature:
        raise InputError(f"{path} holds answers to other questions. Move it away to merge these.")
    given, names = dict[str, dict[tuple[str, str], Choice]](), dict[str, str]()
    asked: dict[tuple[str, str], None] = {}
    for rater, answers in [*stored.by_voter().items(), *new.by_voter().items()]:
        names[_person(rater)], earlier = rater, given.setdefault(_person(rater), {})
        chosen = {question: choice for question, choice in answers.items() if choice}
        if changed := sum(earlier.get(question, c) != c for question, c in chosen.items()):
            log.warning("The new file of %r changes %d of that rater's answers.", rater, changed)
        earlier |= chosen
        asked |= dict.fromkeys(answers)
    rows: dict[str, dict[str, list[Choice | None]]] = {}
    for criterion, dialogue in asked:
        row = [theirs.get((criterion, dialogue)) for theirs in given.values()]
        rows.setdefault(criterion, {})[dialogue] = row
    return new.model_copy(update={"voters": list(names.values()), "answers": rows})


def _person(rater: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", rater).casefold().split())


def _one_for_each_rater(pair: Pair, paths: Sequence[Path]) -> dict[Path, Ratings]:
    files, sources = {}, dict[str, Path]()
    for path in paths:
        if KIND not in read_text(path):
            raise InputError(f"{path} is not a file of ratings, as the page's Save button writes.")
        ratings = read_versioned(Ratings, path, FORMAT)
        if ratings.study != study_id(pair):
            raise InputError(
                f"{path} has ratings of other runs, or of these before their transcripts changed."
            )
        rater = _person(ratings.rater)
        if rater in sources:
            raise InputError(
                f"The rater {ratings.rater!r} is in both {sources[rater]} and {path}. "
                "Pass one file for each rater."
            )
        files[path], sources[rater] = ratings, path
    return files


def _choices(
    path: Path, ratings: Ratings, asked: set[tuple[str, str]]
) -> dict[tuple[str, str], str | None]:
    given: dict[tuple[str, str], str | None] = {}
    for answer in ratings.answers:
        key = answer.dialogue, answer.question
        if key in given or key not in asked:
            problem = "twice" if key in given else "although the page does not ask it"
            raise InputError(f"{path} answers {key[1]!r} for dialogue {key[0]!r} {problem}.")
        given[key] = answer.choice
    if not any(given.values()):
        raise InputError(f"{path} holds no answers: {ratings.rater!r} has rated nothing.")
    return given
