"""The NLI model that the scorers use: how one is opened, and fine-tuned on Dialogue NLI."""

import logging
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from harness.classifier import ClassifierOptions, ClassifierType, Passage
from harness.data.corpus import Corpus, Official, Source
from harness.data.pairs import DEV, RELATIONS, TRAIN, read_pairs, relation
from harness.errors import InputError, loading
from harness.options import ScoringOptions
from harness.plugins import registry
from harness.training.checkpoint import Checkpoint
from harness.training.schedule import Schedule
from harness.util.progress import Progress

from .lazy import LazyClassifier
from .options import ScorerOptions
from .probe import probe
from .spec import LabelledPassage, TrainingSpec

if TYPE_CHECKING:
    from harness.local.files import ModelFiles

log = logging.getLogger(__name__)

NAME = "nli"
DEFAULT = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
TESTED = "728e0f1a72dba9ce"
"""The fingerprint of the default model's files, which are known to load and to pass the probe."""
THESIS = "ynie/albert-xxlarge-v2-snli_mnli_fever_anli_R1_R2_R3-nli"
ALIASES = {"deberta": DEFAULT, "albert": THESIS}
SCHEDULE = Schedule(learning_rate=3e-5, batch_size=32, epochs=1, warmup=500)

DNLI = Corpus(
    folder="dnli",
    credit="Welleck et al. 2019",
    files={TRAIN: Official(), DEV: Official()},
    sources=(
        Source(
            "https://drive.usercontent.google.com/download"
            "?id=1WtbXCv3vPB5ql6w0FVDmAEMmWadbrCuG&export=download&confirm=t",
            "sha256:1164b0d9a0a1a6006891a6d4435a6a813464bc9b1e2f1ec5ce28c47267ad5e42",
        ),
    ),
)


def train(task: str | None, options: ClassifierOptions, progress: Progress) -> Checkpoint:
    if task:
        registry.TASKS.get(task)  # the pairs are the same for every task, but a typo is a typo
    if options.sample:
        raise InputError("No NLI pairs are bundled. Leave out --sample, and shorten with --limit.")
    examples, valid = (
        _examples(path, options.limit) for path in DNLI.locate([TRAIN, DEV], options.data)
    )
    base = options.base or DEFAULT
    spec = TrainingSpec(
        kind=NAME,
        family=DNLI.folder,
        base=ALIASES.get(base, base),
        labels=RELATIONS,
        schedule=SCHEDULE.updated(options),
        train=examples,
        valid=valid,
        spelling=relation,
    )
    from . import trainer

    return trainer.train(spec, options, progress)


@loading()
def open_nli(name: str, options: ScoringOptions) -> LazyClassifier:
    """Open an NLI model. Its labels become the three `RELATIONS`, whatever it calls them.

    Any but the default is loaded for the probe, and freed again until it is needed.
    """
    from harness.local.files import ModelFiles

    files, chosen = ModelFiles(_locate(name)), ScorerOptions.of(options)
    if files.is_local and (checkpoint := Checkpoint(Path(files.name))).finished:
        checkpoint.verify()
    model = LazyClassifier(files, options, RELATIONS)
    given = chosen.nli_labels or (RELATIONS if files.name == THESIS else None)
    labels, reason = list(RELATIONS), None
    if given or model.fingerprint != TESTED:
        model.labels = labels = _labels(name, _own_labels(files), given)
        reason = probe(model.load())
    source, order = "local" if files.is_local else files.name, "".join(x[0] for x in labels)
    model.signature = f"nli:{source}|{model.signature}|labels:{order}"
    if reason:
        if not chosen.force_nli:
            raise InputError(f"{name} fails the NLI probe: {reason}. --force-nli uses it anyway.")
        log.warning("%s fails the NLI probe: %s.", name, reason)
        model.signature += "|probe:failed"
    return model


def _own_labels(files: ModelFiles) -> list[str]:
    from harness.local.loading import Loader

    own = Loader(files, trust_remote_code=False).config().id2label
    return [own[index] for index in range(len(own))]


def _locate(name: str) -> str:
    if name != DNLI.folder:
        return ALIASES.get(name, name)
    if not (trained := Checkpoint.named(DNLI.folder, NAME)).finished:
        raise InputError(f"{name} is not trained yet. Run: harness train-estimator --kind nli")
    return str(trained.path)


def _labels(name: str, own: list[str], given: tuple[str, ...] | None) -> list[str]:
    """The relations in the model's order. That differs between models, so it is never guessed."""
    if len(own) != len(RELATIONS):
        raise InputError(f"{name} is not an NLI model: it has {len(own)} labels, not three.")
    labels = [relation(label) or label for label in given or own]
    if sorted(labels) == sorted(RELATIONS):
        return labels
    if given:
        raise InputError(f"--nli-labels takes {','.join(RELATIONS)}, in the model's order.")
    raise InputError(
        f"{name} calls its labels {', '.join(own)}, which does not say which is which. Give their "
        f"order, as in --nli-labels {','.join(RELATIONS)}."
    )


def _examples(path: Path, limit: int | None) -> list[LabelledPassage]:
    sources: dict[str, int] = {}  # many pairs share a persona sentence
    examples = [
        LabelledPassage(
            Passage((pair.sentence1,), pair.sentence2),
            pair.label,
            sources.setdefault(pair.sentence2, len(sources)),
        )
        for pair in islice(read_pairs(path), limit)
    ]
    if not examples:
        raise InputError(f"{path} holds no pairs.")
    return examples


KIND = ClassifierType(train, open_nli)
