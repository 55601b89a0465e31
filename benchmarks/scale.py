"""`harness run` in one process and on Ray workers, as whole commands with their start-up.

The first row is one dialogue with one token a reply, so it is nearly all start-up.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import harness
from benchmarks.timing import header, row, timed


def run(options: Sequence[str], workers: int) -> tuple[float, list[str | None]]:
    """The seconds that the command took, and its replies."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "harness", "run", *options, "--out", folder]
        command += ["--workers", str(workers)]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))
        return seconds, [s.response for s in harness.load_run(Path(folder)).samples.values()]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2")
    parser.add_argument("--task", default="light_unseen")
    parser.add_argument("--sample", action="store_true", help="use the bundled dialogues")
    parser.add_argument("--dialogues", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=32, help="most in a reply")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args(arguments)
    common = ["--task", args.task, "--model", args.model, "--metrics", "f1", "--temperature", "0"]
    common += ["--sample"] * args.sample
    header("Work", "1 process", f"{args.workers} workers", "Ratio", "Equal replies")
    for dialogues, tokens in ((1, 1), (args.dialogues, args.tokens)):
        options = [*common, "--limit", str(dialogues), "--max-new-tokens", str(tokens)]
        (alone, expected), (shared, found) = run(options, 1), run(options, args.workers)
        equal = sum(a == b for a, b in zip(found, expected, strict=True))
        times = [f"{alone:.1f} s", f"{shared:.1f} s", f"{alone / shared:.2f}x"]
        work = f"{args.task}, --limit {dialogues}, --max-new-tokens {tokens}"
        row([work, *times, f"{equal} of {len(found)}"])


if __name__ == "__main__":
    main()
