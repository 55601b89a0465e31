"""Judging against a slow server on loopback, beside the SDK's plain loop of one request at a time.

Our time is that of a whole `harness score` process: start-up, the rubric, storing and statistics.
The loop is handed the very requests that we sent.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import openai

from benchmarks.timing import header, row, timed
from tests.openai_server import Server

ROUNDS = 5


def judge(server: Server, folder: Path, judgments: int, options: Sequence[str]) -> float:
    messages = [
        {"role": "user", "content": "What do you like to do at the weekend?"},
        {"role": "assistant", "content": "I take my two dogs walking in the hills."},
    ] * ROUNDS
    dialogue = json.dumps({"persona": ["I have two dogs."], "messages": messages})
    (folder / "talks.jsonl").write_text(f"{dialogue}\n" * (judgments // ROUNDS))
    (folder / "replies.txt").write_text("".join(f"I walk {n} miles.\n" for n in range(judgments)))
    command = "score --task custom --data talks.jsonl --predictions replies.txt --metrics judge"
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENAI_")}
    return timed(
        lambda: subprocess.run(
            [sys.executable, "-m", "harness", *command.split(), "--judge", "openai:a", *options],
            cwd=folder,
            env=environment | {"OPENAI_BASE_URL": server.url, "HARNESS_HOME": str(folder)},
            capture_output=True,
            check=True,
        )
    )[0]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judgments", type=int, default=1000, help=f"a multiple of {ROUNDS}")
    parser.add_argument("--latency", type=float, default=0.2, help="seconds for each answer")
    parser.add_argument("--serial", type=int, default=100, help="how many the loop is timed on")
    args = parser.parse_args(arguments)

    times = {}
    for options in ((), ("--concurrency", "128")):
        with Server(latency=args.latency) as server, TemporaryDirectory() as folder:
            name = " ".join(["harness score", *options])
            times[name] = judge(server, Path(folder), args.judgments, options)
            assert len(server.calls) == args.judgments
    bodies = [call.body for call in server.calls[: args.serial]]
    with Server(latency=args.latency) as server:
        create = openai.OpenAI(api_key="none", base_url=server.url).chat.completions.create
        seconds, _ = timed(lambda: [create(**body) for body in bodies])
    serial = seconds * args.judgments / len(bodies)

    header(f"{args.judgments:,} judgments", "Seconds", "Speed-up")
    for name, time in {f"One at a time (scaled from {len(bodies)})": serial, **times}.items():
        row([name, f"{time:.1f}", f"{serial / time:.1f}x"])


if __name__ == "__main__":
    main()
