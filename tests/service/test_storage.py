"""What stays on the server's disk, and what is too much for it."""

import json
import secrets

import psutil
import pytest

from benchmarks.service import until
from tests.service.conftest import SAMPLE, ended, make_server, post


def holds(server, text):
    files = (path for path in (server.folder / "service").rglob("*") if path.is_file())
    return any(text.encode() in path.read_bytes() for path in files)


def test_a_failed_upload_leaves_the_disk(server):
    word = secrets.token_hex(8)
    job = ended(server, post(server, ("a.txt", f"{word}\n" * 20_000), **SAMPLE).json()["id"])
    assert job["state"] == "failed"
    until(lambda: not (server.folder / "service" / "jobs" / job["id"]).exists())
    until(lambda: not holds(server, word))


def test_a_deleted_job_leaves_the_disk_the_list_and_the_board(server, replies):
    name = secrets.token_hex(8)
    job, _ = server.evaluate(replies(13), name=name, **SAMPLE)
    assert name in server.http.get("/leaderboard?format=csv").text
    assert server.http.delete(f"/jobs/{job.id}").status_code == 204
    assert server.http.get(f"/jobs/{job.id}").status_code == 404
    assert name not in server.http.get("/leaderboard?format=csv").text
    assert not (server.folder / "service" / "jobs" / job.id).exists()


def test_older_jobs_are_paged_by_number(server):
    for name in "abc":
        server.evaluate(model="gold", name=name, limit=1, **SAMPLE)
    (newest,) = server.http.get("/jobs?limit=1").json()
    older = server.http.get("/jobs", params={"limit": 2, "before": newest["number"]}).json()
    assert [job["order"]["name"] for job in older] == ["b", "a"]


@pytest.fixture(scope="module")
def roomy(tmp_path_factory, bot_server):
    with make_server(tmp_path_factory.mktemp("roomy"), bot_server, "--workers", "1") as started:
        yield started


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: "\n" * (8 << 20), "8,388,608 lines"),
        (lambda: "\r" * (8 << 20), "8,388,608 lines"),
        (lambda: "response\n" + "a\r\n" * (2 << 20), "2,097,153 lines"),
        (lambda: "response\n" + "," * (8 << 20), "cells or values"),
        (lambda: json.dumps({"response": [{}] * (2 << 20)}), "cells or values"),
        (lambda: json.dumps(["a"] * (1 << 20)), "250,000 records"),
    ],
    ids=["blank lines", "carriage returns", "short rows", "cells", "nested values", "records"],
)
def test_a_file_of_countless_rows_is_refused_before_it_is_a_job(roomy, content, cause):
    response = post(roomy, ("many.csv", content()), **SAMPLE)
    assert (response.status_code, cause in response.json()["detail"]) == (413, True)
    assert roomy.http.get("/jobs").json() == []


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs a limit on a file's size")
def test_a_full_disk_is_named_and_outlasted(roomy, replies):
    process, unlimited = psutil.Process(roomy.process.pid), psutil.RLIM_INFINITY
    process.rlimit(psutil.RLIMIT_FSIZE, (400_000, unlimited))
    # The first fails in the database, and the second in the temporary folder.
    for size in (900_000, 2_000_000):
        response = post(roomy, ("a.txt", "x" * size), **SAMPLE)
        assert (response.status_code, "disk is full" in response.text) == (507, True)
    process.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
    job, _ = roomy.evaluate(replies(14), **SAMPLE)
    assert job.state == "done"
    roomy.http.delete(f"/jobs/{job.id}")
