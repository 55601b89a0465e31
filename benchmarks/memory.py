"""Wall time and peak memory of whole `harness run` commands, at two sizes each."""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence

from benchmarks.timing import header, row, timed

JOBS = {"f1": (20, 80), "hits@1,ppl": (5, 20)}


def peak_megabytes(arguments: Sequence[str]) -> float:
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    command = [sys.executable, "-m", "harness", *arguments]
    child = os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet)
    _, status, usage = os.wait4(child, 0)
    if status:
        raise SystemExit(f"Failed: harness {' '.join(arguments)}")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="smollm2")
    parser.add_argument("--dtype", default="float32")
    args = parser.parse_args(arguments)
    header("PersonaChat metrics", "Dialogues", "Time", "Peak memory")
    for metrics, limits in JOBS.items():
        for limit in limits:
            with tempfile.TemporaryDirectory() as folder:
                command = ["run", "--task", "personachat", "--model", args.model, "--out", folder]
                command += ["--dtype", args.dtype, "--metrics", metrics, "--limit", str(limit)]
                seconds, peak = timed(lambda command=command: peak_megabytes(command))
            row([f"`{metrics}`", limit, f"{seconds:.0f} s", f"{peak:,.0f} MB"])


if __name__ == "__main__":
    main()
