"""Each feature through each interface, on a job and on one ten times as large."""

import argparse
import itertools
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from functools import cache, partial
from pathlib import Path
from typing import Any

import harness
from benchmarks.inputs import write_lines
from benchmarks.service import Server
from benchmarks.text import METRICS
from benchmarks.timing import header, row, timed
from harness.options import DataOptions, shell_command
from harness.plugins import registry

CONFIG = """
[models]
gpt2 = "openai-community/gpt2"

[service]
models = ["gpt2", "smollm2"]

[service.tasks.custom]
data = "chats.jsonl"

[service.characters]
maren = "maren.toml"
"""
BOT = """
def reply(messages):
    return f"You said {messages[-1]['content'].split()[-1]} That makes {len(messages)} ships."
"""
REPLIES = {"task": "custom", "model": "smollm2", "metrics": "f1,ppl", "max_new_tokens": 30}
_PEAK = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
"""A child's peak counts its parent's memory too, so a small process starts the command."""

Ways = tuple[str, list[str], Callable[[], object] | None, Callable[[], object] | None]
"""A job's name, its command line, and the same job through the Python API and the service."""


@cache
def words() -> list[str]:
    rounds = registry.TASKS.get("personachat").load(DataOptions()).rounds
    return [word for round_ in rounds for word in (round_.reference or "").split()]


def sentences(seed: int) -> Iterator[str]:
    """Random sentences. Nearly all differ, since equal texts are tokenised only once."""
    chance, corpus = random.Random(seed), words()
    while True:
        starts = (chance.randrange(len(corpus)) for _ in range(2))
        yield " ".join(word for start in starts for word in corpus[start : start + 6])


def write_chats(dialogues: int, rounds: int, labelled: bool = False) -> None:
    texts, roles = sentences(0), ["system", *["user", "assistant"] * rounds]
    chats: list[list[dict[str, Any]]]
    chats = [[{"role": r, "content": next(texts)} for r in roles] for _ in range(dialogues)]
    for number, message in enumerate(m for chat in chats for m in chat[2::2] if labelled):
        message["label"] = int(number % 7 == 0)
    write_lines(Path("chats.jsonl"), [{"messages": chat} for chat in chats])


def command(verb: str, **options: object) -> list[str]:
    return shlex.split(shell_command(verb, options))[1:]


def finished(server: Server, *file: Path, **order: Any) -> str:
    job, results = server.evaluate(*file, **order)
    if not results:
        raise SystemExit(f"The service did not finish a job: {job.outcome}")
    return job.id


def saved_replies(server: Server, scale: int) -> Iterator[Ways]:
    write_chats(1000 * scale, 8)
    count, files = 8000 * scale, [Path("a.txt"), Path("b.txt")]
    for seed, file in enumerate(files, start=1):
        file.write_text("\n".join(itertools.islice(sentences(seed), count)))
    order, jobs = {"task": "custom", "metrics": ",".join(METRICS)}, []
    yield (
        f"`score`, {count:,} replies, seven metrics",
        command("score", **order, data="chats.jsonl", predictions=files[0], out="a"),
        partial(harness.score, **order, data="chats.jsonl", predictions=files[1], out="b"),
        lambda: jobs.append(finished(server, files[0], **order)),
    )
    a, b = *jobs, finished(server, files[1], **order)
    yield (
        "`compare` two such runs",
        ["compare", "a", "b"],
        partial(harness.compare, "a", "b"),
        lambda: server.http.post("/compare", json={"a": a, "b": b}).raise_for_status(),
    )
    yield (
        "`check`",
        ["check", "a", "--baseline", "a"],
        partial(harness.check, "a", "a"),
        lambda: server.http.post("/check", json={"job": a, "baseline": a}).raise_for_status(),
    )
    yield (
        "`leaderboard`",
        ["leaderboard", "a", "b", "--out", "board.html"],
        None,
        lambda: server.http.get("/leaderboard").raise_for_status(),
    )
    yield (
        "`score` adds a metric to such a run",
        ["score", "a", "--metrics", "in_character"],
        partial(harness.score, "b", metrics="in_character"),
        None,
    )


def audit_of_logs(name: str, server: Server, **order: Any) -> Ways:
    return (
        name,
        [*command("audit", logs="chats.jsonl", **order, out="cli"), "maren.toml"],
        partial(harness.audit, "maren.toml", logs="chats.jsonl", **order, out="api"),
        partial(finished, server, Path("chats.jsonl"), character="maren", **order),
    )


def exact_checks(server: Server, scale: int) -> Iterator[Ways]:
    write_chats(200, 10 * scale)
    name = f"`audit`, exact checks, 200 logs of {10 * scale} rounds"
    yield audit_of_logs(name, server, metrics="in_character,clean_dialogues")


def contradictions(server: Server, scale: int) -> Iterator[Ways]:
    write_chats(2, 10 * scale)
    yield audit_of_logs(f"`audit`, all checks, 2 logs of {10 * scale} rounds", server)


def function_bot(server: Server, scale: int) -> Iterator[Ways]:
    Path("bot.py").write_text(BOT)
    order: dict[str, Any] = {"model": "python:bot.py:reply", "rounds": 10 * scale}
    yield (
        f"`audit`, all checks, a function, `--rounds {10 * scale}`",
        [*command("audit", **order, out="cli"), "maren.toml"],
        partial(harness.audit, "maren.toml", **order, out="api"),
        None,
    )


def validation(server: Server, scale: int) -> Iterator[Ways]:
    write_chats(200 * scale, 8, labelled=True)
    order: dict[str, Any] = {"labels": "chats.jsonl", "metrics": "in_character"}
    yield (
        f"`validate`, {1600 * scale:,} labels",
        command("validate", **order, out="cli"),
        partial(harness.validate, **order, out="api"),
        None,
    )


def study(server: Server, scale: int) -> Iterator[Ways]:
    write_chats(100, 8)
    order: dict[str, Any] = {"task": "custom", "data": "chats.jsonl", "model": "gold"}
    order, seeds = order | {"metrics": "f1,in_character"}, range(2 * scale)
    yield (
        f"A study of {len(seeds)} runs of 800 replies",
        [*command("run", **order, out="cli"), *(f"--seed={seed}" for seed in seeds)],
        partial(harness.study, **order, seed=list(seeds), out="api"),
        None,
    )


def run(name: str, server: Server, **order: Any) -> Ways:
    local = order | ({"data": "chats.jsonl"} if order["task"] == "custom" else {})
    return (
        name,
        command("run", **local, out="cli"),
        partial(harness.run, **local, out="api"),
        partial(finished, server, **order),
    )


def ranking(server: Server, scale: int) -> Iterator[Ways]:
    order = {"task": "personachat_revised", "metrics": "hits@1,ppl", "limit": 2 * scale}
    yield run(f"`run`, GPT-2 ranks in {2 * scale} dialogues", server, model="gpt2", **order)


def replies(server: Server, scale: int) -> Iterator[Ways]:
    write_chats(4 * scale, 8)
    yield run(f"`run`, SmolLM2 replies in {4 * scale} dialogues", server, **REPLIES)


def long_dialogues(server: Server, scale: int) -> Iterator[Ways]:
    write_chats(3, 5 * scale)
    yield run(f"`run`, SmolLM2 in 3 dialogues of {5 * scale} rounds", server, **REPLIES)


def simulation(server: Server, scale: int) -> Iterator[Ways]:
    order: dict[str, Any] = {"task": "personachat_revised", "model": "smollm2", "user": "smollm2"}
    order |= {"metrics": "dist2", "limit": 2 * scale, "rounds": 3}
    order |= {"max_new_tokens": 20, "user_max_tokens": 20}
    yield (
        f"`simulate`, SmolLM2 in {2 * scale} dialogues",
        command("simulate", **order, out="cli"),
        partial(harness.simulate, **order, out="api"),
        None,
    )


FEATURES = {
    feature.__name__: feature
    for feature in (
        saved_replies, exact_checks, contradictions, function_bot, validation, study,
        ranking, replies, long_dialogues, simulation,
    )
}  # fmt: skip


def peak_megabytes(arguments: Sequence[str]) -> float:
    child = [sys.executable, "-c", _PEAK, sys.executable, "-m", "harness", *arguments]
    done = subprocess.run(child, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return int(done.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e6


def measure(feature: Callable[[Server, int], Iterator[Ways]], scale: int) -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("harness.toml").write_text(CONFIG)
        Path("chats.jsonl").touch()
        shutil.copy(Path(harness.__file__).parent / "character/assets/maren.toml", folder)
        with Server(Path(folder)) as server:
            for name, arguments, *others in feature(server, scale):
                seconds, peak = timed(partial(peak_megabytes, arguments))
                cells = (f"{timed(way)[0]:.1f} s" if way else "" for way in others)
                row([name, f"{seconds:.1f} s", f"{peak:,.0f} MB", *cells])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=FEATURES, nargs="+", default=list(FEATURES))
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    args = parser.parse_args(arguments)
    if root := os.environ.get("HARNESS_DATA"):
        os.environ["HARNESS_DATA"] = str(Path(root).resolve())  # each job has a folder of its own
    header("Job", "Command", "Its peak memory", "Python API", "Service")
    for name, scale in itertools.product(args.only, args.scales):
        measure(FEATURES[name], scale)


if __name__ == "__main__":
    main()
