"""A run of one dialogue and one token a reply, beside only importing torch and its model."""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Sequence

from benchmarks.timing import header, row, timed

IMPORTS = "import torch; from transformers import LlamaForCausalLM"
RUN = "-m harness run --model smollm2 --limit 1 --max-new-tokens 1 --dtype float32 --device cpu"
METRICS = {"Text": ["--metrics", "word_f1,bleu1,bleu2,dist1,dist2"], "Default": []}
"""The default metrics load two more models, and ask the tested one their probes."""


def cost(*arguments: str) -> tuple[float, float]:
    """Return the seconds that a Python process takes, by the clock and of the processor."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, command = used(), [sys.executable, *arguments]
    seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True))
    return seconds, used() - before


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", default="light_unseen")
    parser.add_argument("--repeats", type=int, default=3, help="of which the best counts")
    args = parser.parse_args(arguments)
    header("Metrics", "Measure", "Run", "Imports alone", "Ratio")
    for name, metrics in METRICS.items():
        runs, imports = [], []
        for _ in range(args.repeats):  # by turns, so that a drift in speed falls on both
            with tempfile.TemporaryDirectory() as folder:
                out = f"{folder}/run"
                runs.append(cost(*RUN.split(), *metrics, "--task", args.task, "--out", out))
            imports.append(cost("-c", IMPORTS))
        for column, measure in enumerate(["Clock", "Processor"]):
            ours, floor = (min(costs[column] for costs in side) for side in (runs, imports))
            row([name, measure, f"{ours:.1f} s", f"{floor:.1f} s", f"{ours / floor:.2f}x"])


if __name__ == "__main__":
    main()
