"""The service under load and `kill -9`, its status calls beside a job, and its cost for a job."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any, NamedTuple, Self

import httpx2
import numpy as np
import psutil

import harness
from benchmarks.text import METRICS
from benchmarks.text import harness as command
from benchmarks.timing import header, row, timed
from harness.options import DataOptions
from harness.plugins import registry
from harness.service.accounts import Accounts, Team
from harness.service.client import ServiceClient
from harness.service.database import Database
from harness.service.schema import JobStatus, Order
from harness.service.store import Store

TOKEN = "a-token-for-loopback"
STORED_JOBS = 5000


class Server:
    """`harness serve` on loopback, in `folder`. It keeps its port when it is started again."""

    def __init__(self, folder: Path, *options: str, **environment: str) -> None:
        self.folder, self.options, self.port = folder, options, "0"
        self.environment = {"HARNESS_HOME": str(folder), "HARNESS_TOKEN": TOKEN} | environment

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.communicate()
        self.http.close()

    def start(self) -> None:
        with (self.folder / "server.log").open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "harness", "serve", "--port", self.port, *self.options],
                cwd=self.folder,
                env=os.environ | self.environment,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.printed = []
        for line in self.process.stdout or ():
            self.printed.append(line.strip())
            if line.startswith("Serving at "):
                break
        else:
            raise RuntimeError((self.folder / "server.log").read_text())
        self.url = line.split()[-1]
        self.port = self.url.rpartition(":")[2]
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        self.http.get("/")

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.http.close()

    def workers(self) -> list[psutil.Process]:
        server = psutil.Process(self.process.pid)
        alive = (child for child in server.children() if child.status() != "zombie")
        # The process that draws the board is told apart by its lower priority.
        return [c for c in alive if "spawn_main" in str(c.cmdline()) and c.nice() == server.nice()]

    def evaluate(self, file: Path | None = None, **order: Any) -> tuple[JobStatus, Any]:
        """The job as it ended, and its results if it has any."""
        with closing(ServiceClient(self.url, TOKEN)) as client:
            *_, job = client.follow(client.submit(Order(**order), file))
            return job, client.results(job) if job.state == "done" else None


def until(condition: Callable[[], Any], seconds: float = 60) -> Any:
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)
    return found


def write_replies(file: Path, seed: int, sample: bool) -> Path:
    rounds = registry.TASKS.get("personachat").load(DataOptions(sample=sample)).rounds
    choose = random.Random(seed).choice
    file.write_text("\n".join(choose(round_.candidates) for round_ in rounds))
    return file


class Storm(NamedTuple):
    open_at_kill: int
    jobs: int
    lost: int
    twice: int
    wrong: int
    seconds: float


def storm(server: Server, submissions: int, clients: int) -> Storm:
    """Each result is held against `harness.score` on the same file, and looked up on the board."""
    files = [write_replies(server.folder / f"team-{n}.txt", n, True) for n in range(submissions)]
    order = {"task": "personachat", "sample": True, "metrics": "f1"}
    listed = lambda: server.http.get("/jobs", params={"limit": 1000}).json()  # noqa: E731
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        pending = [pool.submit(partial(server.evaluate, file, **order)) for file in files]
        states = until(lambda: len(jobs := listed()) >= submissions // 2 and jobs)
        server.kill()
        server.start()
        results = [future.result()[1] for future in pending]
    seconds, jobs = time.perf_counter() - start, listed()
    (table,) = server.http.get("/leaderboard", params={"format": "json"}).json()["tables"]
    done = Counter(Path(job["file"]).stem for job in jobs if job["state"] == "done")
    shown = Counter(line["name"] for line in table["rows"])
    local = [harness.score(predictions=f, out=f.with_suffix(""), **order).results for f in files]
    return Storm(
        open_at_kill=sum(job["state"] != "done" for job in states),
        jobs=len(jobs),
        lost=sum(not (done[file.stem] and shown[file.stem]) for file in files),
        twice=sum(max(done[file.stem], shown[file.stem]) > 1 for file in files),
        wrong=sum(ours != theirs for ours, theirs in zip(results, local, strict=True)),
        seconds=seconds,
    )


def status_seconds(server: Server, job: str, calls: int) -> list[float]:
    """Of calls that found the job running."""
    times: list[float] = []
    while len(times) < calls:
        seconds, response = timed(partial(server.http.get, f"/jobs/{job}"))
        if (state := response.json()["state"]) not in ("queued", "running"):
            raise RuntimeError(f"The job was {state} after {len(times)} calls.")
        times += [seconds] * (state == "running")
        time.sleep(0.01)
    return times


def store_jobs(server: Server, total: int) -> None:
    """Bring the table up to `total` jobs, each new one with a copy of a finished job's run."""
    with closing(Database(server.folder / "service")) as database:
        store = Store(database)
        jobs = store.jobs(states=("done",))
        for number, job in zip(range(len(store.jobs()), total), cycle(jobs)):
            copy = f"{number:016x}"
            run = store.run_folder(job.id)
            shutil.copytree(run, store.run_folder(copy), copy_function=os.link)
            with database.writing() as db:
                db.execute(
                    'INSERT INTO jobs (id, team, content, "order", file, state, created, finished, '
                    'outcome) SELECT ?1, ?2, ?1, "order", file, state, created, finished, outcome '
                    "FROM jobs WHERE id = ?3",
                    (copy, f"team-{number % 20}", job.id),
                )


def status_under_load(server: Server) -> None:
    """Time a team's status calls while SmolLM2 generates and the board is drawn from nothing."""
    with closing(Database(server.folder / "service")) as database:
        token = Accounts(database).add(Team("team-0"))
    server.http.headers["Authorization"] = f"Bearer {token}"
    order = {"task": "personachat", "model": "smollm2", "metrics": "f1"}
    job = server.http.post("/jobs", data=order).json()["id"]
    until(lambda: (server.http.get(f"/jobs/{job}").json()["progress"] or {}).get("done"), 300)
    header(f"Status calls, with {STORED_JOBS:,} jobs", "Median", "95th percentile", "Slowest")
    with ThreadPoolExecutor(21) as pool:
        board = pool.submit(server.http.get, "/leaderboard", timeout=600)
        for clients in (1, 20):
            ask = partial(status_seconds, server, job)
            times = np.concatenate(list(pool.map(ask, [500 if clients == 1 else 100] * clients)))
            marks = (f"{1000 * seconds:.0f} ms" for seconds in np.percentile(times, [50, 95, 100]))
            row([f"{len(times):,} from {clients} client{'s' * (clients > 1)}", *marks])
        server.http.post(f"/jobs/{job}/cancel")
        board.result().raise_for_status()


def beside_score(server: Server) -> None:
    seeds = count()

    def median(work: Callable[[Path], object]) -> str:
        names = (next(seeds) for _ in range(3))
        files = [write_replies(server.folder / f"{n}.txt", n, sample=False) for n in names]
        return f"{np.median([timed(partial(work, file))[0] for file in files]):.2f} s"

    def ways(metrics: str) -> list[Callable[[Path], object]]:
        flags = "--task", "personachat", "--metrics", metrics, "--predictions"
        return [
            lambda file: command("score", *flags, file, "--out", file.with_suffix("")),
            lambda file: command("submit", "--url", server.url, *flags, file),
            lambda file: server.evaluate(file, task="personachat", metrics=metrics),
        ]

    header("7,801 replies", "`harness score`", "`harness submit`", "REST, to the results")
    for label, metrics in (("F1", METRICS[:1]), ("Seven text metrics", METRICS)):
        row([label, *map(median, ways(",".join(metrics)))])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skip-cost", action="store_true", help="Leave out a job's cost.")
    options = parser.parse_args(arguments)
    os.environ["HARNESS_TOKEN"] = TOKEN
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder), "--models", "smollm2") as server,
    ):
        header("Submissions", "Open at `kill -9`", "Jobs", "Lost", "Twice", "Wrong", "Time")
        *counts, seconds = storm(server, submissions=200, clients=20)
        row(["200 from 20 clients", *counts, f"{seconds:.1f} s"])
        store_jobs(server, STORED_JOBS)
        if not options.skip_cost:
            beside_score(server)
        status_under_load(server)


if __name__ == "__main__":
    main()
