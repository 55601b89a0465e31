"""`lmedr` and `lmedr-aug`: names for a checkpoint that may not have been trained yet."""

import logging
from collections.abc import Iterator
from functools import cached_property

from harness.errors import InputError
from harness.models.names import resolve
from harness.provider import Job, ModelSpec
from harness.task import Dataset
from harness.training.api import TrainOptions
from harness.training.checkpoint import Checkpoint
from harness.training.named import NamedCheckpoint

from ..augment.corpora import FAMILY, training_files
from ..augment.folder import find_report
from . import AUGMENTED, PLAIN
from .provider import LmedrProvider
from .stages import SCHEDULE
from .trainer import train

log = logging.getLogger(__name__)

BASE = "facebook/bart-large"


class NamedLmedr(LmedrProvider):
    def __init__(self, spec: ModelSpec, job: Job) -> None:
        super().__init__(spec)
        self.job, self.named = job, NamedCheckpoint(spec, job, spec.model, FAMILY, spec.model)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return self.named.find_or_train(self._cost)

    def train(self, train_set: Dataset, valid_set: Dataset, options: TrainOptions) -> Checkpoint:
        if self.job.task.family != FAMILY:
            raise InputError(f"LMEDR is trained with --task {FAMILY}, and not {self.job.name}.")
        self._require_fitting_data(train_set, options)
        base = resolve(options.base or BASE, self.spec)
        return train(base, self.named, (train_set, valid_set), options)

    def _require_fitting_data(self, dataset: Dataset, options: TrainOptions) -> None:
        """Refuse data that the name belies, since a table of results shows only the name."""
        is_root = not (options.sample or (options.data and options.data.expanduser().is_file()))
        report = find_report(training_files(dataset, options.data)) if is_root else None
        if self.spec.model == PLAIN and report:
            raise InputError(f"This data is augmented. Train {AUGMENTED} on it, not {PLAIN}.")
        if self.spec.model == AUGMENTED and not report:
            raise InputError(
                f"{AUGMENTED} trains only on a folder that augment wrote. Make one with: harness "
                f"augment --task {self.job.name} --model MODEL --out DIR. Then pass --data DIR."
            )
        if report:
            counts = report.generated, report.available, report.model
            log.info("%d of %d dialogues have a new sentence, by %s.", *counts)

    def _cost(self, options: TrainOptions) -> Iterator[str]:
        yield f"The paper's training is {SCHEDULE.epochs} epochs of {BASE}, which needs a GPU."
        if self.spec.model == AUGMENTED:
            yield "Its --data must be a folder that `harness augment` wrote."
