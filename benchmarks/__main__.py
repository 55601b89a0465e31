"""Runs every benchmark, each in a process of its own. One that fails stops no other."""

import subprocess
import sys

from benchmarks.timing import timed

SHAPES = "--work scoring --dtypes bfloat16 --scored 1 --scoring-batches 2 8 --trial 16"
COMMANDS = [
    # These batch sizes are lm-eval's fastest on a CPU. Without them the benchmark searches.
    "engine --dtypes bfloat16 --scoring-batches 2 --reply-batches 16",
    "engine --dtypes float32 --scoring-batches 4 --reply-batches 16",
    *(f"engine --model random:{shape} {SHAPES}" for shape in ("lfm2", "qwen3_5", "gemma3")),
    *[
        "llama_cpp",
        "startup",
        "text",
        "inputs",
        "growth",
        "tuning",
        "estimators",
        "api",
        "lmedr",
        "leaderboard",
    ],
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
