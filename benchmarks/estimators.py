"""The speed of the learned scorers.

`metrics` times `c_score` and `contradiction` together beside the `c_score` of --protocol paper.
`models` runs the estimator and the NLI model beside the way in which the papers' code does. Both
sides get the same weights, dtype and texts, and their probabilities are compared.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.timing import header, row, timed
from harness import api
from harness.classifier import Passage
from harness.dialogue import Round
from harness.estimators import consistency, nli, score_cache
from harness.estimators.predictor import Predictor
from harness.local.files import ModelFiles
from harness.options import DataOptions, ScoreOptions
from harness.plugins import registry

Batches = Sequence[Sequence[Passage]]


def rounds(task: str, turns: int, sample: bool) -> Sequence[Round]:
    return registry.TASKS.get(task).load(DataOptions(sample=sample)).rounds[:turns]


def estimator_batches(task: str, turns: int, sample: bool) -> Batches:
    context = consistency.contrast_of(task, registry.TASKS.get(task)).context
    passages = [context(r)._replace(second=r.reference) for r in rounds(task, turns, sample)]
    return [passages[start : start + 8] for start in range(0, len(passages), 8)]


def nli_batches(turns: int, sample: bool) -> Batches:
    return [
        [Passage((r.reference or "",), sentence) for sentence in r.dialogue.brief.persona]
        for r in rounds("personachat", turns, sample)
    ]


@torch.inference_mode()
def plainly(model: Any, tokenise: Any, batches: Batches) -> torch.Tensor:
    outputs = []
    for batch in batches:
        inputs = tokenise([p.first() for p in batch], [p.second for p in batch])
        outputs.append(model(**inputs.to(model.device)).logits.float().softmax(-1).cpu())
    return torch.cat(outputs)


def compare(work: str, name: str, dtype: str, batches: Batches, **padding: Any) -> None:
    ours = Predictor(ModelFiles(name), ScoreOptions.parse({"dtype": dtype}))
    model = AutoModelForSequenceClassification.from_pretrained(name, dtype=dtype).to(ours.device)
    tokenise = partial(AutoTokenizer.from_pretrained(name), return_tensors="pt", **padding)
    warm_up, *batches = batches
    passages = [passage for batch in batches for passage in batch]
    plainly(model, tokenise, [warm_up])
    ours.predict(warm_up)
    slow, expected = timed(lambda: plainly(model, tokenise, batches))
    fast, found = timed(lambda: ours.predict(passages))
    gap = (torch.tensor([[*(scores or {}).values()] for scores in found]) - expected).abs().max()
    rates = (f"{len(passages) / seconds:.1f}" for seconds in (slow, fast))
    row([work, dtype, len(passages), *rates, f"{slow / fast:.1f}x", f"{gap:.0e}"])


def score(options: argparse.Namespace, **how: Any) -> tuple[float, float]:
    """Seconds and CPU seconds of a first `score`: models load, and no reference is cached."""
    data = {"sample": options.sample, "limit": options.dialogues}
    with tempfile.TemporaryDirectory() as name:
        folder, replies = Path(name), options.predictions
        if not replies:  # each round gets the user's line, which is as new to the scorers
            replies = folder / "replies.txt"
            asked = registry.TASKS.get("personachat").load(DataOptions(**data)).rounds
            replies.write_text("".join(f"{r.query or 'hi'}\n" for r in asked), encoding="utf-8")
        how |= data | {"out": folder / "run", "nli": options.nli}
        with patch.object(score_cache, "location", lambda: folder / "references.sqlite3"):
            start = time.process_time()
            seconds, _ = timed(lambda: api.score("personachat", replies, **how))
            return seconds, time.process_time() - start


def compare_metrics(options: argparse.Namespace) -> None:
    AutoModelForSequenceClassification.from_pretrained(options.nli)  # imports, and warms the disk
    header("Metrics", "dtype", "Seconds", "CPU seconds", "Speed-up", "By CPU seconds")
    paper = score(options, metrics="c_score", protocol="paper")
    row(["c_score, --protocol paper", "float32", *(f"{s:.1f}" for s in paper), "", ""])
    for dtype in options.dtypes:
        ours = score(options, metrics="c_score,contradiction", scorer_dtype=dtype)
        gains = (f"{slow / fast:.1f}x" for slow, fast in zip(paper, ours, strict=True))
        row(["c_score and contradiction", dtype, *(f"{s:.1f}" for s in ours), *gains])


def compare_models(options: argparse.Namespace) -> None:
    header("Work", "dtype", "Pairs", "Theirs a second", "Ours", "Speed-up", "Largest difference")
    with tempfile.TemporaryDirectory() as untrained:  # speed does not depend on the head's weights
        AutoModelForSequenceClassification.from_pretrained(options.base).save_pretrained(untrained)
        AutoTokenizer.from_pretrained(options.base).save_pretrained(untrained)
        padded = {"padding": "max_length", "max_length": 400, "truncation": True}
        for dtype in options.dtypes:
            for task in ("light_unseen", "topdial"):
                batches = estimator_batches(task, options.turns, options.sample)
                compare(f"Estimator, {task}", untrained, dtype, batches, **padded)
            batches = nli_batches(2 * options.turns, options.sample)
            compare("NLI, personachat", options.nli, dtype, batches, padding=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", default=consistency.BASE)
    parser.add_argument("--nli", default=nli.DEFAULT)
    parser.add_argument("--turns", type=int, default=48)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--sample", action="store_true", help="use the bundled dialogues")
    parser.add_argument("--dialogues", type=int, default=80, help="for the metrics")
    parser.add_argument("--predictions", type=Path, help="a model's replies to PersonaChat")
    parser.add_argument("--only", choices=["metrics", "models"])
    options = parser.parse_args(arguments)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if options.only != "models":
        compare_metrics(options)
    if options.only != "metrics":
        compare_models(options)


if __name__ == "__main__":
    main()
