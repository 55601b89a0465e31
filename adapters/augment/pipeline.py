"""From a task's training data and a writer to an augmented data root."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness.classifier import CLASSIFIERS, Classifier, ClassifierOptions, Passage
from harness.data import config
from harness.dialogue import Dialogue
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.models.names import open_model, resolve
from harness.models.replay import Replay
from harness.options import DecodingOptions, ScoringOptions
from harness.plugins import registry
from harness.plugins.job import load_job
from harness.provider import Decoding, Job, LikelihoodRequest, Remote, Replier, SupportsCheck, Usage
from harness.store.claim import claim, refuse_other
from harness.store.journal import write_json
from harness.training.checkpoint import Checkpoint
from harness.training.schedule import with_file_defaults
from harness.util.progress import Progress, silent

from .augmenter import COUNTERFACTUAL, Augmenter
from .corpora import FAMILY, UPSTREAM_LABELS, Corpora
from .folder import AUGMENTATION, JOURNAL, KEY, REPORT, AugmentationKey, AugmentationReport, digest
from .options import AugmentOptions
from .styles import STYLES

log = logging.getLogger(__name__)

DECODING = Decoding(temperature=0.7, top_p=0.95)
NLI = "deberta"


def augment(
    task: str, model: str, out: Path, options: AugmentOptions, progress: Progress = silent
) -> AugmentationReport:
    """Write the augmented data to `out`. Any refusal comes before the writer is asked anything."""
    job, out = _job(task, options, progress), out.expanduser()
    dialogues, corpora = job.dataset.dialogues, Corpora(job.dataset, options)
    if out.resolve() == corpora.dialogues.resolve().parent.parent:
        raise InputError(
            f"{out} holds the source data, which is never changed. Choose another --out."
        )
    name = options.style or ("rewrite" if options.protocol == "paper" else "splice")
    style = STYLES[name]
    given = {"max_new_tokens": style.max_new_tokens} | DecodingOptions.given_in(options)
    decoding = DECODING.model_copy(update=given)
    # The paper protocol's caps on an utterance's length would cut the question short.
    spec = resolve(model, options).model_copy(update={"protocol": "default"})
    writer = open_model(spec, job)
    if isinstance(writer, Replay) or not isinstance(writer, Replier):
        raise InputError(f"{model} cannot write a sentence on request.")
    key = AugmentationKey(
        source=digest(corpora.dialogues),
        model=model,
        identity=writer.identity(),
        style=name,
        prompt=fingerprint([style.instruction, style.shots]),
        decoding=decoding,
    )
    refuse_other(out, key, AUGMENTATION)
    if isinstance(writer, SupportsCheck):
        writer.check([LikelihoodRequest(style.request(d, 1), ()) for d in dialogues], decoding)
    if isinstance(writer, Remote) and not (out / REPORT).exists():
        writer.reach()
    scoring = ScoringOptions(device=options.device)
    nli = CLASSIFIERS.get("nli").open(options.nli or NLI, scoring)
    detector = CLASSIFIERS.get(COUNTERFACTUAL).open(_detector(options, progress), scoring)

    with claim(out, key, AUGMENTATION):
        write_json(out / KEY, key)
        augmenter = Augmenter(writer, style, decoding, detector, out / JOURNAL, progress)
        wanting = augmenter.without_counterfactuals(dialogues)
        rejections = augmenter.write(wanting)
        pairs = _label_pairs(dialogues, augmenter, nli)
        replies = {(id_, edit.round): edit.reply for id_, edit in augmenter.edits.items()}
        (out / REPORT).unlink(missing_ok=True)  # it marks the folder as whole
        report = AugmentationReport(
            model=model,
            style=name,
            detector=detector.signature,
            nli=nli.signature,
            available=len(job.dataset.everything),
            dialogues=len(dialogues),
            detected=len(dialogues) - len(wanting),
            generated=len(augmenter.edits),
            tries=len(augmenter.answers),
            rejections=dict(rejections.most_common()),
            pairs=Counter(pair["label"] for pair in pairs),
            output_characters=sum(len(answer.text) for answer in augmenter.answers),
            usage=Usage.total(answer.usage for answer in augmenter.answers),
            files=corpora.write(out, replies, pairs),
        )
        report.save(out)
    if not report.generated:
        log.warning("No sentence was accepted, so the data in %s is the same as its source.", out)
    return report


def _job(task: str, options: AugmentOptions, progress: Progress) -> Job:
    if registry.TASKS.get(task).family != FAMILY:
        raise InputError(f"augment writes PersonaChat's format, so it cannot serve {task}.")
    if options.sample or (options.data and options.data.expanduser().is_file()):
        raise InputError(
            "augment needs a data folder, with Dialogue NLI too, and not one file or --sample. "
            "For a short trial, use --limit."
        )
    if options.instructions:
        raise InputError("--instructions does not apply to augment.")
    return load_job(task, options, progress, "train")


def _detector(options: AugmentOptions, progress: Progress) -> str:
    if options.detector:
        return str(options.detector)
    if not (checkpoint := Checkpoint.named("amcd", COUNTERFACTUAL)).finished:
        log.info("There is no counterfactual detector yet, so one is trained first.")
        shared = options.model_dump(include={"data", "device", "protocol"}, exclude_unset=True)
        training = with_file_defaults(
            ClassifierOptions(**shared),
            config.section("estimator"),
            f"{config.CONFIG_FILE}, [estimator]",
        )
        checkpoint = CLASSIFIERS.get(COUNTERFACTUAL).train(None, training, progress)
    return str(checkpoint.path)


def _label_pairs(
    dialogues: Sequence[Dialogue], augmenter: Augmenter, nli: Classifier
) -> list[dict[str, str]]:
    """NLI records of each new sentence, as the premise, with each sentence of its persona."""
    edits = augmenter.edits
    changed = [dialogue for dialogue in dialogues if dialogue.id in edits]
    groups = [[Passage((edits[d.id].sentence,), fact) for fact in d.brief.persona] for d in changed]
    found = augmenter.classify("Labelling", nli, groups)
    return [
        {
            "id": f"counterfactual_{dialogue.id}_{number}",
            "label": UPSTREAM_LABELS[label],
            "sentence1": edits[dialogue.id].sentence,
            "sentence2": fact,
            "dtype": "model-labelled",
        }
        for dialogue, labels in zip(changed, found, strict=True)
        for number, (fact, label) in enumerate(zip(dialogue.brief.persona, labels, strict=True), 1)
        if label
    ]
