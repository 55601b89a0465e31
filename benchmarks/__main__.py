"""Runs every benchmark, each in a process of its own. One that fails stops no other."""

import subprocess
import sys

import torch

from benchmarks.timing import timed
from harness.local.upcasting import is_emulated

# lm-eval and the papers' code would emulate bfloat16, which takes hours and flatters our ratios.
DTYPES = ["float32"] if is_emulated(torch.bfloat16) else ["float32", "bfloat16"]
# These are lm-eval's fastest batch sizes on a CPU. Without them the benchmark searches.
BATCHES = {"float32": 4, "bfloat16": 2}
SHAPES = f"--work scoring --dtypes {DTYPES[-1]} --scored 1 --scoring-batches 2 8 --trial 16"
COMMANDS = [
    *(f"engine --dtypes {d} --scoring-batches {BATCHES[d]} --reply-batches 16" for d in DTYPES),
    *(f"engine --model random:{shape} {SHAPES}" for shape in ("lfm2", "qwen3_5", "gemma3")),
    f"tuning --dtype {DTYPES[-1]}",
    f"estimators --dtypes {' '.join(DTYPES)}",
    *["llama_cpp", "startup", "text", "inputs", "growth", "api", "lmedr", "leaderboard"],
    *["simulate", "probes", "lmeval", "service", "scale"],
]


def succeeds(command: str) -> bool:
    print(f"\n## {command}", flush=True)
    arguments = [sys.executable, "-m", *f"benchmarks.{command}".split()]
    seconds, status = timed(lambda: subprocess.call(arguments))
    print(f"\nIt took {seconds:.0f} s.", flush=True)
    return status == 0


if failed := [command for command in COMMANDS if not succeeds(command)]:
    sys.exit(f"Failed: {'; '.join(failed)}")
