"""Stores which rounds a hidden test hands out and scores, since a prompt cannot be recalled."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from harness.dialogue import Round
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.service.hidden import Excerpt, find_leaks, normalised, pick_rounds, shown_by
from harness.store.journal import read_versioned
from harness.store.reader import Run, find_runs
from harness.task import Dataset
from harness.util.atomic import write_atomically
from harness.util.lock import hold
from harness.util.record import Record

FORMAT = 1

log = logging.getLogger(__name__)


class HiddenRounds(Record):
    """The rounds of one task."""

    data: str
    """A hash of the dialogues that they were chosen from."""
    rounds: dict[str, int]
    """The round that is handed out, by dialogue."""
    unscored: set[str]
    """The dialogues whose reference stood in a prompt that was already out."""
    shown: set[str]
    references: set[str]


class _StoredRounds(Record):
    format: int = FORMAT
    inherited: bool
    """Whether the folder served a hidden test before it had this record."""
    tasks: dict[str, HiddenRounds] = Field(default_factory=dict)


class HiddenRoundStore:
    """A service's hidden rounds. The server and its workers each open the same file."""

    def __init__(self, service: Path) -> None:
        self._jobs, self._file = service / "jobs", service / "hidden" / "rounds.json"

    def create(self, inherited: bool) -> None:
        """Start an empty record, unless the folder has one."""
        with hold(self._file.parent, wait=True):
            if not self._file.exists():
                self._write(_StoredRounds(inherited=inherited))

    def excerpts(self, task: str, dataset: Dataset) -> Dataset:
        """Return the task's stored rounds, which the first call chooses. Refuse changed data."""
        # The sample is public, and free to change with a release.
        sample = dataset.origin == "sample"
        choice = _choose(task, dataset, []) if sample else self._stored(task, dataset)
        if choice.data != _fingerprint(dataset):
            raise _changed(task)
        kept = (
            Excerpt.up_to(round_, scored=round_.dialogue.id not in choice.unscored)
            for round_ in dataset.rounds
            if choice.rounds.get(round_.dialogue.id) == round_.number
        )
        origin = "unofficial" if dataset.origin in ("official", "unverified") else dataset.origin
        return replace(dataset, everything=tuple(kept), origin=origin)

    def _stored(self, task: str, dataset: Dataset) -> HiddenRounds:
        with hold(self._file.parent, wait=True):
            content = read_versioned(_StoredRounds, self._file, FORMAT)
            if task not in content.tasks:
                others = list(content.tasks.values())
                choice = content.tasks[task] = (
                    _inherit(task, dataset, others, _runs(self._jobs))
                    if content.inherited
                    else _choose(task, dataset, others)
                )
                self._write(content)
                log.info(
                    "%s is hidden, and %s of its %s dialogues are scored. "
                    "Of any other, a prompt would give the reference away.",
                    task,
                    f"{len(choice.rounds) - len(choice.unscored):,}",
                    f"{len(dataset.everything):,}",
                )
            return content.tasks[task]

    def _write(self, content: _StoredRounds) -> None:
        write_atomically(self._file, [content.model_dump_json().encode()])


def _choose(task: str, dataset: Dataset, others: list[HiddenRounds]) -> HiddenRounds:
    """Choose a round of each dialogue, less those that leak a reference or whose own is leaked."""
    rounds = pick_rounds(dataset.everything)
    telling = find_leaks([r for other in others for r in other.references], shown_by(rounds))
    rounds = [round_ for round_ in rounds if not (telling and shown_by([round_]) & telling.keys())]
    leaked = _leaked(rounds, shown_by(rounds).union(*(other.shown for other in others)))
    rounds = [round_ for round_ in rounds if round_.dialogue.id not in leaked]
    if not rounds:
        raise InputError(
            f"{task} cannot be a hidden test: every dialogue shares a reference with a prompt."
        )
    return _record(dataset, rounds, set())


def _inherit(
    task: str, dataset: Dataset, others: list[HiddenRounds], runs: list[Run]
) -> HiddenRounds:
    """Recover the rounds that went out before there was a record, so that clients' files fit."""
    rounds = pick_rounds(dataset.everything)
    own = [run for run in runs if run.manifest.run.task == task]
    if own and list(map(_words, rounds)) != list(map(_words, _asked(own[-1]))):
        raise _changed(task)
    out = shown_by([*rounds, *(round_ for run in runs for round_ in _asked(run))])
    leaked = _leaked(rounds, out.union(*(other.shown for other in others)))
    if own and leaked:
        log.warning(
            "Earlier jobs on %s were scored on references that stood in its prompts, so they keep "
            "a table of their own. To rank them with new jobs, submit their files again.",
            task,
        )
    return _record(dataset, rounds, leaked)


def _leaked(rounds: list[Round], shown: set[str]) -> set[str]:
    """Return the dialogues whose reference is among the shown texts."""
    references = {r.dialogue.id: normalised(r.reference) for r in rounds if r.reference}
    known = {found for held in find_leaks(references.values(), shown).values() for found in held}
    return {dialogue for dialogue, reference in references.items() if reference in known}


def _record(dataset: Dataset, rounds: list[Round], unscored: set[str]) -> HiddenRounds:
    scored = (round_ for round_ in rounds if round_.dialogue.id not in unscored)
    return HiddenRounds(
        data=_fingerprint(dataset),
        rounds=dict(round_.key for round_ in rounds),
        unscored=unscored,
        shown=shown_by(rounds),
        references={normalised(round_.reference) for round_ in scored if round_.reference},
    )


def _runs(jobs: Path) -> list[Run]:
    """Return a finished run for each set of hidden rounds that a job was on, the latest last."""
    runs = [run for run in find_runs(jobs) if run.finished and run.results.origin != "sample"]
    runs.sort(key=lambda run: run.manifest.created)
    latest = {(run.manifest.run.task, run.manifest.run.dialogues): run for run in runs}
    return sorted(latest.values(), key=lambda run: run.manifest.created)


def _asked(run: Run) -> Iterator[Round]:
    return (list(dialogue.rounds())[-1] for dialogue in run.dialogues)


def _words(round_: Round) -> object:
    return round_.key, [turn.text for turn in round_.history], round_.reference


def _fingerprint(dataset: Dataset) -> str:
    return fingerprint(
        [[d.id, d.instruction, [[t.speaker, t.text] for t in d.turns]] for d in dataset.everything]
    )


def _changed(task: str) -> InputError:
    return InputError(
        f"The dialogues or instructions of {task} have changed since this hidden test handed out "
        "its prompts. The organiser has to put them back as they were. A test on other data needs "
        "a HARNESS_HOME of its own, and dialogues that were never handed out."
    )
