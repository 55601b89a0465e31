"""How long a board of many PersonaChat runs takes to write and to open, and its size."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import harness
from benchmarks.timing import header, row, timed
from harness.options import DataOptions
from harness.plugins import registry

METRICS = "f1,word_f1,bleu1,bleu2,sacrebleu,dist1,dist2"
_DISTINCT_RUNS = 3

_OFFLINE = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextmanager
def chromium() -> Iterator[Any]:
    """The headless Chromium on the PATH, kept off the network."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=_OFFLINE)


def make_runs(folder: Path, count: int, sample: bool) -> None:
    """Stand-ins of a real run's size. A few are scored, and the rest are copies of those."""
    rounds = registry.TASKS.get("personachat").load(DataOptions(sample=sample)).rounds
    random = np.random.default_rng(0)
    for number in range(count):
        run = folder / f"run-{number:02}"
        if run.exists():
            continue
        if number >= _DISTINCT_RUNS:
            shutil.copytree(
                folder / f"run-{number % _DISTINCT_RUNS:02}", run, copy_function=os.link
            )
            continue
        replies = [{"response": " ".join(random.choice(r.candidates, 3))} for r in rounds]
        file = folder / "replies.json"
        file.write_text(json.dumps(replies))
        scored = harness.score("personachat", file, sample=sample, metrics=METRICS, out=run)
        for line in scored.samples.values():  # as a run that measured Hits@1 has
            line.candidate_logprobs = random.uniform(-90, -20, 20).tolist()
            line.candidate_tokens = random.integers(5, 25, 20).tolist()
        (run / "samples.jsonl").write_bytes(b"".join(s.line() for s in scored.samples.values()))


def time_page(board: Path) -> tuple[float, float]:
    """Seconds until every part is drawn, and for a sort by another column."""
    with chromium() as browser:
        page = browser.new_page()

        def drawn() -> None:
            page.wait_for_selector(".plot svg")
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

        opening, _ = timed(lambda: (page.goto(board.as_uri()), drawn()))
        sorting, _ = timed(lambda: (page.click("#sort-bleu2"), drawn()))
    return opening, sorting


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--sample", action="store_true", help="use the bundled dialogues")
    parser.add_argument("--folder", type=Path, help="keep the runs here, to use them again")
    args = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        folder, board = args.folder or Path(scratch), Path(scratch) / "board.html"
        folder.mkdir(parents=True, exist_ok=True)
        make_runs(folder, args.runs, args.sample)
        command = [sys.executable, "-m", "harness", "leaderboard", folder, "--out", board]
        export, _ = timed(lambda: subprocess.run(command, check=True))
        page = [f"{s:.2f} s" for s in time_page(board)] if shutil.which("chromium") else ["-"] * 2
        header("Runs", "Export", "File", "Usable after", "Sort")
        row([args.runs, f"{export:.1f} s", f"{board.stat().st_size / 1e6:.1f} MB", *page])


if __name__ == "__main__":
    main()
