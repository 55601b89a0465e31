"""The trainer behind every classifier: any encoder, with a head for a spec's labels."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import transformers
from pydantic import JsonValue
from transformers import AutoModelForSequenceClassification

from harness.classifier import ClassifierOptions, Probabilities
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.local.files import ModelFiles
from harness.local.loading import Loader
from harness.models.names import resolve
from harness.options import ScoringOptions
from harness.store.results import MIN_COVERAGE
from harness.training import processes
from harness.training.checkpoint import Base, Checkpoint, Recipe
from harness.training.loop import fit
from harness.training.objective import Objective
from harness.training.schedule import Schedule
from harness.training.writer import CheckpointWriter, open_checkpoint
from harness.util.progress import Progress

from .encoding import PassageEncoder
from .lazy import fingerprint_model
from .predictor import Predictor
from .quality import assess, write_report
from .shortcuts import add_shortcuts
from .spec import LabelledPassage, TrainingSpec

log = logging.getLogger(__name__)

_MOST_WARMUP = 0.1
_CPU_PASS_CHARACTERS = 10_000  # a step is sorted by length, so small passes hold little padding
_CHUNK = 1024


def train(spec: TrainingSpec, options: ClassifierOptions, progress: Progress) -> Checkpoint:
    device = processes.join(options.device)
    base, checkpoint = resolve(spec.base), spec.checkpoint(options)
    files, schedule = ModelFiles(base.model, base.revision), _schedule(spec, options)
    how = options.model_dump(include={"max_length", "dropout"})
    recipe = Recipe(
        method=spec.kind,
        base=Base(model=files.name, revision=files.revision, weights=fingerprint_model(files)),
        family=spec.family,
        data=fingerprint([_digest(spec.train), _digest(spec.valid)]),
        settings=schedule.model_dump() | spec.settings | how | {"dtype": _dtype(options)},
    )
    with open_checkpoint(checkpoint.path, recipe, options.overwrite) as writer:
        if writer:
            _learn(spec, files, schedule, writer, options, device, progress)
    return Checkpoint(checkpoint.path)


def _learn(
    spec: TrainingSpec,
    files: ModelFiles,
    schedule: Schedule,
    writer: CheckpointWriter,
    options: ClassifierOptions,
    device: torch.device,
    progress: Progress,
) -> None:
    loader = Loader(files, trust_remote_code=False)
    tokenizer = loader.tokenizer()
    transformers.set_seed(schedule.seed)
    model = load_with_head(loader, spec, device)
    encoder = PassageEncoder(tokenizer, model, options.max_length)
    tokenizer.model_max_length = encoder.max_length  # saved, so that scoring cuts as training did
    examples, held_out = (_that_fit(part, encoder) for part in (spec.train, spec.valid))
    add_shortcuts(model)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout) and options.dropout is not None:
            module.p = options.dropout
    if device.type == "cpu" and not options.micro_batch_size:
        size = math.ceil(_CPU_PASS_CHARACTERS / (1 + fmean(map(_characters, examples[:_CHUNK]))))
        options = options.model_copy(update={"micro_batch_size": size})
    objective = Objective(partial(_loss, model, encoder), length=_characters)
    dtype = getattr(torch, _dtype(options))
    fitted = fit(model, objective, examples, [], schedule, writer, options, device, dtype, progress)
    if not processes.is_main():
        return writer.publish(lambda folder: None, {})
    report: dict[str, JsonValue] = fitted.report | {"examples": len(examples)}

    def save(folder: Path) -> None:
        """Save the model, and measure the saved files, which are what a run will load."""
        model.save_pretrained(folder, state_dict=model.state_dict() | fitted.weights)
        tokenizer.save_pretrained(folder)
        for name, text in spec.files.items():
            (folder / name).write_text(text, encoding="utf-8")
        found = _predict(folder, held_out, options, progress)
        quality = assess(spec.labels, held_out, found, spec.positive)
        write_report(folder, f"{spec.kind} on {spec.family}, from {files.name}", quality)
        report["quality"] = quality.model_dump(exclude={"roc", "calibration"}, exclude_none=True)

    return writer.publish(save, report)


def load_with_head(loader: Loader, spec: TrainingSpec, device: torch.device) -> Any:
    """The encoder with a head for the labels. Any other weight that is missing is an error."""
    config = loader.config()
    own = [spec.spelling(config.id2label[index]) for index in range(config.num_labels)]
    labels = own if sorted(map(str, own)) == sorted(spec.labels) else spec.labels
    config.id2label = dict(enumerate(labels))
    config.label2id = {label: index for index, label in enumerate(labels)}
    config.problem_type = "single_label_classification"
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # it would warn that the new head is new
    try:
        with loader.loading("weights"):
            model, report = AutoModelForSequenceClassification.from_pretrained(
                loader.files.name,
                config=config,
                dtype=torch.float32,
                # On a CPU, the fused kernel's backward pass is the slower one.
                attn_implementation="eager" if device.type == "cpu" else None,
                weights_only=True,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                **loader.arguments,
            )
    finally:
        transformers.logging.set_verbosity(verbosity)
    new = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    body = f"{model.base_model_prefix}."
    if lost := sorted(name for name in new if name.startswith(body) and "pooler" not in name):
        raise InputError(f"{loader.files.name} lacks {lost[0]}, which would be random.")
    return model


def _schedule(spec: TrainingSpec, options: ClassifierOptions) -> Schedule:
    """The spec's schedule, with less warm-up if that would take up much of a short training."""
    schedule, steps = spec.schedule, spec.schedule.steps(len(spec.train))
    if options.warmup is None and schedule.warmup > _MOST_WARMUP * steps:
        return schedule.model_copy(update={"warmup": _MOST_WARMUP})
    return schedule


def _that_fit(
    examples: Sequence[LabelledPassage], encoder: PassageEncoder
) -> list[LabelledPassage]:
    kept = [example for example in examples if encoder.fits(example.passage)]
    problem = (
        f"{len(examples) - len(kept):,} of {len(examples):,} examples are over "
        f"{encoder.max_length} tokens even without their history"
    )
    if len(kept) < MIN_COVERAGE * len(examples):
        raise InputError(f"{problem}. Raise --max-length, with a --base that takes longer input.")
    if len(kept) < len(examples):
        log.warning("%s, and are left out.", problem)
    return kept


def _loss(model: Any, encoder: PassageEncoder, examples: Sequence[LabelledPassage]) -> torch.Tensor:
    rows = [row for row in encoder.encode([example.passage for example in examples]) if row]
    logits = model(**encoder.pad(rows).to(model.device)).logits
    truth = torch.tensor([model.config.label2id[e.label] for e in examples], device=logits.device)
    return torch.nn.functional.cross_entropy(logits.float(), truth, reduction="sum")


def _predict(
    folder: Path,
    examples: Sequence[LabelledPassage],
    options: ClassifierOptions,
    progress: Progress,
) -> list[Probabilities]:
    scoring = ScoringOptions(device=options.device, dtype=options.dtype)
    predictor = Predictor(ModelFiles(str(folder)), scoring)
    found: list[Probabilities] = []
    with progress("Validation", len(examples)) as advance:
        for start in range(0, len(examples), _CHUNK):
            chunk = [example.passage for example in examples[start : start + _CHUNK]]
            found += filter(None, predictor.predict(chunk))
            advance(len(chunk))
    return found


def _dtype(options: ClassifierOptions) -> str:
    return options.dtype or "float32"


def _characters(example: LabelledPassage) -> int:
    return len(example.passage.first()) + len(example.passage.second or "")


def _digest(examples: Sequence[LabelledPassage]) -> list[str]:
    return [fingerprint(examples[at : at + _CHUNK]) for at in range(0, len(examples), _CHUNK)]
