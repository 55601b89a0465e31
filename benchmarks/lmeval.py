"""lm-eval's few-shot tasks on our engine and on its own `hf` model, with the same weights.

The tasks are made from the bundled PersonaChat sample, in the shapes of well-known ones. Each time
is that of `lm_eval.evaluate`, with building the prompts and tokenising them.
"""

import argparse
import logging
from collections.abc import Sequence
from typing import Any

import datasets
import lm_eval
from lm_eval.api.task import ConfigurableTask
from lm_eval.models.huggingface import HFLM

from benchmarks.timing import header, row, timed
from harness.adapters.lmeval.model import EngineLM
from harness.dialogue import Dialogue
from harness.options import DataOptions
from harness.plugins import registry

_CHOICE = {"output_type": "multiple_choice", "doc_to_target": "label"}
_SAME_EXAMPLES = {"fewshot_config": {"sampler": "first_n"}}
KINDS: dict[str, tuple[str, dict[str, Any]]] = {
    "choices": (
        "Four written choices, examples drawn for each question (as in ARC)",
        _CHOICE | {"doc_to_text": "Question: {{question}}\nAnswer:", "doc_to_choice": "choices"},
    ),
    "letters": (
        "Four lettered choices, fixed examples (as in MMLU)",
        _CHOICE
        | _SAME_EXAMPLES
        | {
            "doc_to_text": "{{question}}\n{% for c in choices %}{{'ABCD'[loop.index0]}}. {{c}}\n"
            "{% endfor %}Answer:",
            "doc_to_choice": list("ABCD"),
        },
    ),
    "answers": (
        "A generated line, fixed examples",
        _SAME_EXAMPLES
        | {
            "output_type": "generate_until",
            "doc_to_text": "Question: {{question}}\nAnswer:",
            "doc_to_target": "{{choices[label]}}",
            "generation_kwargs": {"until": ["\n"], "max_gen_toks": 24, "do_sample": False},
        },
    ),
}


def make_task(kind: str, dialogues: Sequence[Dialogue], shots: int, count: int) -> Any:
    """Asks for the reply to a turn. The turns after the first `count` are the examples."""
    documents = []
    for number, round_ in enumerate(r for dialogue in dialogues for r in dialogue.rounds()):
        choices, label = list(round_.candidates[:3]), number % 4
        choices.insert(label, round_.candidates[-1])
        documents.append({"question": round_.history[-1].text, "choices": choices, "label": label})
    splits = {"test": documents[:count], "train": documents[count:]}
    data = {name: datasets.Dataset.from_list(part) for name, part in splits.items()}
    metric = "exact_match" if kind == "answers" else "acc"
    config = {
        "task": kind,
        "custom_dataset": lambda **_: data,
        "test_split": "test",
        "fewshot_split": "train",
        "num_fewshot": shots,
        "metric_list": [{"metric": metric, "aggregation": "mean", "higher_is_better": True}],
    }
    task = ConfigurableTask(config=config | KINDS[kind][1])
    task.set_fewshot_seed(0)
    return task


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--kinds", nargs="+", default=list(KINDS))
    parser.add_argument("--shots", type=int, default=5)
    parser.add_argument("--questions", type=int, default=16)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 4, 16])
    args = parser.parse_args(arguments)
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    dialogues = registry.TASKS.get("personachat").load(DataOptions(sample=True)).dialogues
    ours = EngineLM(pretrained=args.model, dtype=args.dtype)
    peer = HFLM(ours.local.spec.model, dtype=args.dtype, device=str(ours.device))

    def run(lm: Any, kind: str, count: int = args.questions) -> tuple[float, list[Any]]:
        tasks = {"tasks": {kind: make_task(kind, dialogues, args.shots, count)}}
        seconds, found = timed(lambda: lm_eval.evaluate(lm, tasks, bootstrap_iters=0))
        return seconds, [a for sample in found["samples"][kind] for a in sample["filtered_resps"]]

    def run_peer(kind: str, size: int) -> tuple[float, list[Any], int]:
        peer.batch_size_per_gpu = size
        return *run(peer, kind), size

    for lm in (ours, peer):
        run(lm, "letters", count=1)  # loads the weights and warms the kernels
    header(
        f"{args.shots}-shot task, {args.questions} questions", "Ours", "hf", "Ratio", "Agreement"
    )
    for kind in args.kinds:
        seconds, found = run(ours, kind)
        peer_seconds, wanted, size = min(run_peer(kind, size) for size in args.batches)
        pairs = list(zip(found, wanted, strict=True))
        if kind == "answers":
            agreement = f"{sum(a == b for a, b in pairs)} equal"
        else:
            agreement = f"within {max(abs(a[0] - b[0]) for a, b in pairs):.1e}"
        times = [f"{seconds:.1f} s", f"{peer_seconds:.1f} s (batch {size})"]
        row([KINDS[kind][0], *times, f"{peer_seconds / seconds:.1f}x", agreement])


if __name__ == "__main__":
    main()
