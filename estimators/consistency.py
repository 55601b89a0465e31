"""The consistency estimator: how one is trained, found and opened."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

from harness.classifier import ClassifierOptions, ClassifierType, Contrast, SupportsEstimator
from harness.data.files import read_text
from harness.dialogue import Dialogue
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.options import ScoringOptions, shell_command
from harness.plugins import registry
from harness.provider import Job
from harness.task import Dataset, Task
from harness.training.checkpoint import Checkpoint
from harness.training.schedule import Schedule
from harness.util.progress import Progress
from harness.util.record import Record

from . import trained
from .contrasts import CONSISTENT, COPIED, LABELS, contrast_examples
from .lazy import LazyClassifier
from .options import ScorerOptions
from .spec import TrainingSpec

log = logging.getLogger(__name__)

NAME = "consistency"
BASE = "google-bert/bert-base-uncased"
SCHEDULE = Schedule(learning_rate=2e-5, batch_size=32, epochs=3, warmup=500)
_NOUN = "estimator"
_SEEN = "seen.json"
_FEW_DIALOGUES = 200
_NEGATIVES_NEED = "dialogues of three rounds or more, or of several personas or instructions"


class TrainingHashes(Record):
    """Hashes of what an estimator was trained on."""

    dialogues: list[str]
    instructions: list[str]

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> TrainingHashes:
        return cls.model_validate_json(read_text(checkpoint.path / _SEEN))


def contrast_of(name: str, task: Task) -> Contrast:
    if not isinstance(task, SupportsEstimator):
        raise InputError(f"The task {name} does not define an estimator's input and negatives.")
    return task.contrast


def train(name: str | None, options: ClassifierOptions, progress: Progress) -> Checkpoint:
    if name is None:
        raise InputError("A consistency estimator belongs to one data set. Name it with --task.")
    task = registry.TASKS.get(name)
    contrast, schedule = contrast_of(name, task), SCHEDULE.updated(options)
    with_tests = options.protocol == "paper" and contrast.paper_trains_on_tests
    sets, held_out = [task.load(options, "train")], task.load(options, "valid")
    if with_tests:
        kin = [other for other in registry.TASKS.all().values() if other.family == task.family]
        sets += [other.load(options, "test") for other in kin]
    dialogues = _distinct(sets, without=held_out)
    taught, count = list(dialogues.values()), options.negatives
    copies = options.protocol != "paper"
    draw = partial(contrast_examples, contrast, copies=copies)
    examples = list(draw(taught, count, Random(schedule.seed)))
    # The held-out examples do not depend on --seed, so that two trainings can be compared.
    valid = list(draw(held_out.dialogues, count, Random(0), options.validation_turns, taught))
    if not (examples and valid):
        part = "held-out" if examples else "training"
        raise InputError(
            f"The {part} dialogues give no negatives: replies that would be out of character. "
            f"Those come from {_NEGATIVES_NEED}. Add some."
        )
    if len(instructions := {*sets[0].instruction_hashes.values()}) == 1:
        log.warning("With one persona, the estimator learns only to tell the agent from the user.")
    seen = TrainingHashes(dialogues=list(dialogues), instructions=sorted(instructions))
    spec = TrainingSpec(
        kind=NAME,
        family=task.family,
        base=options.base or BASE,
        labels=(*LABELS, COPIED) if copies else LABELS,
        positive=CONSISTENT,
        schedule=schedule,
        train=examples,
        valid=valid,
        variant=_variant(options.sample, with_tests),
        settings={"negatives": count, "with_tests": with_tests, "origin": sets[0].origin}
        | ({"copies": True} if copies else {}),
        files={_SEEN: seen.model_dump_json()},
    )
    from . import trainer

    return trainer.train(spec, options, progress)


def find(job: Job, options: ScoringOptions) -> Checkpoint:
    """The estimator that the user named, else the data set's own. Finding it needs no torch."""
    family = job.task.family
    paper = options.protocol == "paper" and contrast_of(job.name, job.task).paper_trains_on_tests
    named = folder = ScorerOptions.of(options).estimator
    if not folder:
        variants = [_variant(s, p) for s in (job.options.sample, False) for p in (paper, False)]
        places = (Checkpoint.named(family, NAME, variant) for variant in variants)
        if not (folder := next((place.path for place in places if _was_trained(place)), None)):
            raise InputError(f"there is no estimator yet. {_advice(job, paper)}")
    found = trained.verified(folder, NAME, _NOUN)
    recipe = found.manifest.recipe
    if recipe.family != family:
        raise InputError(f"{found.path} was trained on {recipe.family}, not on {family}.")
    if not named and recipe.settings["origin"] == "custom":
        _require_same_project(found, job)
    if paper and not recipe.settings["with_tests"]:
        log.warning(
            "Unlike the paper's, this estimator was not trained on the test splits. For one that "
            "is, run: %s",
            _command(job, paper),
        )
    return found


def open_estimator(folder: str, options: ScoringOptions) -> LazyClassifier:
    return trained.load(trained.verified(folder, NAME, _NOUN), options)


def count_seen(checkpoint: Checkpoint, dataset: Dataset) -> int:
    """How many of the dialogues the estimator was trained on."""
    seen = set(TrainingHashes.of(checkpoint).dialogues)
    return sum(digest in seen for digest in dataset.dialogue_hashes.values())


def _require_same_project(found: Checkpoint, job: Job) -> None:
    """Refuse an estimator of other instructions: every user's file counts as `custom` data."""
    if not {*TrainingHashes.of(found).instructions} & {*job.dataset.instruction_hashes.values()}:
        raise InputError(
            "the estimator was trained on dialogues with other instructions. If it suits these "
            f"too, pass --estimator {shlex.quote(str(found.path))}. {_advice(job, taken=True)}"
        )


def _was_trained(place: Checkpoint) -> bool:
    """Whether a training ended here. A folder that lost its manifest must not pass for absent."""
    return place.finished or ((place.path / _SEEN).exists() and not place.started)


def _advice(job: Job, paper: bool = False, taken: bool = False) -> str:
    """How to get an estimator. `taken` says that another one has the default folder."""
    if job.options.data and not _can_train(job):
        return (
            f"This data is too little to train one, which takes {_NEGATIVES_NEED}. "
            "A model can rate the replies without any training: see --judge."
        )
    if not taken:
        return f"Train one with: {_command(job, paper)}"
    name = fingerprint(sorted({*job.dataset.instruction_hashes.values()}))[:8]
    folder = Checkpoint.named(job.task.family, NAME, name).path
    return (
        f"Else pass --estimator {shlex.quote(str(folder))} after training it with: "
        f"{_command(job, paper, folder)}"
    )


def _can_train(job: Job) -> bool:
    """Whether both splits give negatives. A large file is judged by its start, not read again."""
    contrast, known = contrast_of(job.name, job.task), job.dataset.everything

    def gives(dialogues: Sequence[Dialogue], reserve: Sequence[Dialogue] = ()) -> bool:
        return any(contrast_examples(contrast, dialogues, 2, Random(0), reserve=reserve))

    if job.dataset.origin != "custom":
        return True  # the data set has training files of its own
    if len(known) > _FEW_DIALOGUES:
        return gives(known[:_FEW_DIALOGUES])
    options = job.options.model_copy(update={"limit": None})
    try:
        training, held_out = job.task.load(options, "train"), job.task.load(options, "valid")
    except InputError:
        return False
    taught = list(_distinct([training], without=held_out).values())
    return gives(taught) and gives(held_out.dialogues, taught)


def _distinct(sets: list[Dataset], without: Dataset) -> dict[str, Dialogue]:
    barred = set(replace(without, limit=None).dialogue_hashes.values())
    hashed = {s.dialogue_hashes[d.id]: d for s in sets for d in s.dialogues}
    return {digest: dialogue for digest, dialogue in hashed.items() if digest not in barred}


def _variant(sample: bool, with_tests: bool) -> str | None:
    """The name that keeps such an estimator apart from the one for ordinary runs."""
    return "+".join(name for name, on in (("sample", sample), ("paper", with_tests)) if on) or None


def _command(job: Job, paper: bool, out: Path | None = None) -> str:
    options = {name: getattr(job.options, name) for name in ("data", "instructions", "sample")}
    options |= {"protocol": "paper" if paper else None, "out": out}
    return shell_command("train-estimator", {"task": job.name} | options)


KIND = ClassifierType(train, open_estimator)
