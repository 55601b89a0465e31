"""The estimator and the NLI scorer, beside the way in which the papers' code runs them.

Both sides get the same weights, dtype and texts, and their probabilities are compared.
"""

import argparse
import tempfile
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import transformers
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.timing import header, row, timed
from harness.classifier import Passage
from harness.dialogue import Round
from harness.estimators import consistency, nli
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


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", default=consistency.BASE)
    parser.add_argument("--nli", default=nli.DEFAULT)
    parser.add_argument("--turns", type=int, default=48)
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--sample", action="store_true", help="use the bundled dialogues")
    options = parser.parse_args(arguments)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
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


if __name__ == "__main__":
    main()
