"""What commit de76cd6 stored opens whole, with the values that it recorded.

Only the public interfaces are used. Drift is not compared, since its definition may change.
"""

import json
from pathlib import Path

import pytest

import harness
from benchmarks.service import Server, until
from tests.lmedr.conftest import bart  # noqa: F401

from .conftest import STORED

CHATS = "--task custom --data chats.jsonl"
FINISHED = ["steady", "slipping", "judged", "estimated", "tiny", "guide", "rambler"]
REPEAT = {
    "steady": f"score {CHATS} --predictions steady.jsonl --metrics f1,bleu1,bleu2,dist1,dist2",
    "judged": f"score {CHATS} --predictions slipping.jsonl --metrics f1 --judge critic",
    "tiny": "run --task personachat --sample --limit 3 --model tiny --metrics ppl,hits@1,f1 "
    "--max-new-tokens 6",
}


def recorded(path):
    return json.loads((STORED / path).read_text(encoding="utf-8"))


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def values(metrics):
    return {name: metric["value"] for name, metric in metrics.items()}


def recorded_values(run):
    return values(recorded(f"runs/{run}/results.json")["metrics"])


def replies(samples):
    return {(sample["dialogue_id"], sample["round"]): sample["response"] for sample in samples}


def votes_on_board(cli):
    (table,) = cli("leaderboard runs/guide runs/rambler --json").json["tables"]
    assert {contest["first"] for contest in table["contests"]} == {"guide"}
    votes = [contest["preferences"] for contest in table["contests"]]
    return {found["signature"]: found["questions"] for found in votes}


def reply_in(call):
    return call.text.rpartition("<reply>")[2].partition("</reply>")[0]


def rate_as_stored(call):
    reply = reply_in(call)
    if "secret" in reply:
        return "I cannot rate this."
    if "computer program" in reply:
        return "2"
    return "9" if len(reply) % 2 else "8"


def assert_has(found, expected, rel=None):
    """Today's code may report more than the release did, but never less."""
    assert {name: found.get(name) for name in expected} == pytest.approx(expected, rel=rel)


def assert_same_votes(found, expected):
    assert found.keys() == expected.keys()
    for question, tally in expected.items():
        shares = {outcome: tally[outcome]["value"] for outcome in ("win", "tie", "loss")}
        assert {name: found[question][name]["value"] for name in shares} == pytest.approx(shares)
        assert_has(found[question], {"dialogues": tally["dialogues"], "kappa": tally["kappa"]})


@pytest.mark.parametrize("name", FINISHED)
def test_a_run_has_its_results(name):
    results, expected = (
        harness.load_run(f"runs/{name}").results,
        recorded(f"runs/{name}/results.json"),
    )
    assert (results.dialogues, results.turns) == (expected["dialogues"], expected["turns"])
    assert results.complete
    for metric, stored in expected["metrics"].items():
        found = results.metrics[metric]
        assert found.value == pytest.approx(stored["value"])
        assert (found.turns, found.unscored) == (stored["turns"], stored["unscored"])
        curve = [point["value"] for point in stored["by_round"]]
        assert [point.value for point in found.by_round] == pytest.approx(curve)
        assert_has({part: p.value for part, p in found.parts.items()}, values(stored["parts"]))


@pytest.mark.parametrize("name", [*FINISHED, "unfinished"])
def test_a_run_has_its_samples_and_dialogues(name):
    run, folder = harness.load_run(f"runs/{name}"), STORED / "runs" / name
    expected = {(s["dialogue_id"], s["round"]): s for s in lines(folder / "samples.jsonl")}
    assert run.samples.keys() == expected.keys()
    for key, stored in expected.items():
        sample = run.samples[key]
        for field in ("response", "reference", "user", "verdicts", "candidate_logprobs"):
            assert getattr(sample, field) == stored.get(field)
    assert [(d.id, [turn.text for turn in d.turns]) for d in run.dialogues] == [
        (d["id"], [text for _, text in d["turns"]]) for d in lines(folder / "dialogues.jsonl")
    ]


@pytest.mark.parametrize(
    ("runs", "printed"),
    [("runs/steady runs/slipping", "compare"), ("runs/guide runs/rambler", "pairwise")],
)
def test_compare_finds_the_same_differences(cli, runs, printed):
    found = cli(f"compare {runs} --json").json["metrics"]
    for name, expected in recorded(f"printed/{printed}.json")["metrics"].items():
        assert_has(found[name], {key: expected[key] for key in ("value", "first", "second")})


def test_the_statistics_give_the_same_interval(cli):
    found = cli("compare runs/steady runs/slipping --json").json["metrics"]["f1"]
    expected = recorded("printed/compare.json")["metrics"]["f1"]
    assert_has(found, {key: expected[key] for key in ("low", "high", "p")})


@pytest.mark.parametrize("name", REPEAT)
def test_a_stored_run_passes_its_baseline(cli, name):
    outcome = cli(f"check runs/{name} --baseline baselines/{name}.json")
    assert outcome.code == 0, outcome


@pytest.mark.parametrize("name", ["steady", "tiny"])
def test_a_fresh_run_passes_the_stored_baseline(cli, name):
    fresh = cli(f"{REPEAT[name]} --out fresh --json").json
    assert_has(values(fresh["metrics"]), recorded_values(name), rel=1e-4)
    metrics = ",".join(recorded_values(name))
    for baseline in (f"baselines/{name}.json", f"runs/{name}"):
        for outcome in (
            cli("check fresh --baseline", baseline),
            cli("check fresh --baseline", baseline, "--metrics", metrics),
        ):
            assert outcome.code == 0, outcome


def test_a_worse_run_fails_the_stored_baseline(cli):
    cli(f"{REPEAT['steady'].replace('steady', 'slipping')} --out fresh")
    outcome = cli("check fresh --baseline baselines/steady.json")
    assert outcome.code == 1, outcome


def test_a_stored_baseline_has_a_drift_to_gate(cli):
    gate = "--baseline baselines/steady.json --metrics f1_drift"
    assert cli(f"check runs/steady {gate}").code == 0
    assert cli(f"check runs/slipping {gate}").code == 1


def test_a_fresh_judged_run_meets_the_stored_baseline(cli, api):
    api.answer = rate_as_stored
    fresh = cli(f"{REPEAT['judged']} --out fresh --json").json["metrics"]["judge"]
    stored = recorded("runs/judged/results.json")["metrics"]["judge"]
    assert_has(fresh, {"value": stored["value"], "unscored": 2})

    check = "check fresh --baseline baselines/judged.json"
    assert cli(check, "--metrics", "f1").code == 0
    outcome = cli(check)
    if fresh["signature"] == stored["signature"]:
        assert outcome.code == 0, outcome
    else:  # ratings that were asked for in two ways are never compared
        assert outcome.code == 2, outcome
        assert "judge" in outcome.err


def test_the_leaderboard_has_every_run(cli):
    assert cli("leaderboard runs --out board.json --out board.html").code == 0
    tables = json.loads(Path("board.json").read_text(encoding="utf-8"))["tables"]
    rows = [values(row["cells"]) for table in tables for row in table["rows"]]
    assert len(rows) == len(FINISHED)
    for expected in map(recorded_values, FINISHED):
        shown = [{name: row.get(name) for name in expected} for row in rows]
        assert pytest.approx(expected) in shown


def test_an_unfinished_run_resumes_without_asking_twice(cli, api):
    before = replies(lines(STORED / "runs/unfinished/samples.jsonl"))
    results = cli(
        f"run {CHATS} --limit 4 --model bot --metrics f1 --out runs/unfinished --json"
    ).json
    assert (results["turns"], results["complete"]) == (19, True)
    assert (len(before), len(api.calls)) == (7, 12)
    samples = harness.load_run("runs/unfinished").samples
    assert {key: samples[key].response for key in before} == before


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("steady", f"score {CHATS} --predictions steady.jsonl"),
        ("judged", f"score {CHATS} --predictions slipping.jsonl"),
        ("tiny", "run --task personachat --sample --limit 3 --model tiny --max-new-tokens 6"),
    ],
    ids=["steady", "judged", "tiny"],
)
def test_another_metric_joins_a_finished_run(cli, name, command):
    metrics = cli(f"{command} --metrics word_f1 --out runs/{name} --json").json["metrics"]
    fresh = cli(f"{command} --metrics word_f1 --out fresh --json").json["metrics"]
    assert_has(values(metrics), recorded_values(name) | values(fresh))
    outcome = cli(f"check runs/{name} --baseline baselines/{name}.json")
    assert outcome.code == 0, outcome


def test_a_simulated_run_is_judged_without_talking_again(cli, api):
    simulate = "simulate --task topdial --sample --limit 4 --rounds 3 --model guide --user visitor"
    metrics = cli(f"{simulate} --metrics dist1 --judge critic --out runs/guide --json").json[
        "metrics"
    ]
    assert_has(values(metrics), recorded_values("guide") | {"judge": 8})
    assert {call.body["model"] for call in api.calls} == {"critic"}


def test_judging_again_keeps_the_stored_verdicts(cli, api):
    api.answer = rate_as_stored
    results = cli(f"{REPEAT['judged']} --out runs/judged --json").json
    stored = recorded("runs/judged/results.json")["metrics"]["judge"]
    kept = [results["metrics"]["judge"], *results["replaced"]]
    by_signature = {result["signature"]: result["value"] for result in kept}
    assert_has(by_signature, {stored["signature"]: stored["value"]})

    key, samples = stored["details"]["scorer_key"], harness.load_run("runs/judged").samples
    assert [sample.verdicts[key]["score"] for sample in samples.values()] == [
        sample["verdicts"][key]["score"] for sample in lines(STORED / "runs/judged/samples.jsonl")
    ]
    if results["metrics"]["judge"]["signature"] == stored["signature"]:
        assert all("secret" in reply_in(call) for call in api.calls)  # the two unscored turns


def test_the_board_shows_the_stored_votes_and_merged_ratings(cli):
    expected = [recorded("printed/pairwise.json")["pairwise"], recorded("printed/ratings.json")]
    shown = votes_on_board(cli)
    assert shown.keys() == {votes["signature"] for votes in expected}
    for votes in expected:
        assert_same_votes(shown[votes["signature"]], votes["questions"])


def test_comparing_again_keeps_the_stored_votes(cli, api):
    api.answer = lambda call: "Tie"
    votes = cli("compare runs/guide runs/rambler --judge referee --json").json["pairwise"]
    stored = recorded("printed/pairwise.json")["pairwise"]
    assert len(api.calls) == (0 if votes["signature"] == stored["signature"] else 32)
    assert_same_votes(votes_on_board(cli)[stored["signature"]], stored["questions"])


def test_raters_files_merge_as_they_did(cli):
    files = sorted(Path("ratings").iterdir())
    merged = cli("annotate runs/guide runs/rambler --json", *files).json
    expected = recorded("printed/ratings.json")
    assert (merged["raters"], merged["missing"]) == (expected["raters"], expected["missing"])
    assert_same_votes(merged["questions"], expected["questions"])
    for question, tally in expected["questions"].items():
        assert_has(values(merged["questions"][question]["agreement"]), values(tally["agreement"]))


@pytest.mark.parametrize("model", ["ft-tiny", "midi-tiny", "ft-pieces", "midi-pieces"])
def test_a_checkpoint_has_the_same_perplexity(model):
    run = harness.run("custom", model, sample=True, limit=3, metrics="ppl")
    expected = recorded(f"printed/{model}.json")["metrics"]["ppl"]["value"]
    assert run.results.metrics["ppl"].value == pytest.approx(expected, rel=1e-4)


def test_the_estimator_and_the_nli_model_give_the_same_scores(cli):
    score = f"score {CHATS} --limit 4 --predictions slipping.jsonl --nli dnli --json"
    metrics = cli(score, "--metrics", "consistency,c_score", "--protocol", "paper").json["metrics"]
    assert_has(values(metrics), recorded_values("estimated"), rel=1e-4)


def test_an_augmentation_is_repeated_from_its_journal(cli, api):
    augment = "augment --task personachat --data source --model writer --nli dnli --out augmented"
    report, expected = cli(augment, "--json").json, recorded("augmented/report.json")
    for field in ("dialogues", "detected", "generated", "tries", "pairs", "files"):
        assert report[field] == expected[field]
    assert not api.calls


def test_augmented_data_trains_lmedr(cli, bart):  # noqa: F811
    train = "train --task personachat --model lmedr-aug --data augmented --max-steps 1 --json"
    report = cli(train, "--base", bart).json["report"]
    assert (report["dialogues"], report["pairs"]) == (4, 7)


def test_the_service_has_its_old_jobs_and_finishes_the_open_ones(api, tmp_path):
    queued, interrupted, failed, done = recorded("printed/jobs.json")
    with Server(tmp_path) as server:

        def get(path):
            return server.http.get(path).raise_for_status().json()

        until(lambda: all(job["finished"] for job in get("/jobs")))
        jobs = {job["id"]: job for job in get("/jobs")}
        assert list(jobs) == [job["id"] for job in (queued, interrupted, failed, done)]
        assert [job["state"] for job in jobs.values()] == ["done", "done", "failed", "done"]
        assert jobs[failed["id"]]["outcome"]["error"] == failed["outcome"]["error"]
        for field in ("order", "file", "created", "finished"):
            assert jobs[done["id"]][field] == done[field]

        for job, name in ((done, "steady"), (queued, "slipping")):
            f1 = get(f"/jobs/{job['id']}/results")["metrics"]["f1"]["value"]
            assert f1 == pytest.approx(recorded_values(name)["f1"])
        assert get(f"/jobs/{interrupted['id']}/results")["turns"] == 10
        assert len(api.calls) == 8  # two replies were stored before the stop

        samples = server.http.get(f"/jobs/{done['id']}/samples").text.splitlines()
        assert replies(map(json.loads, samples)) == replies(lines(STORED / "steady.jsonl"))
        assert sum(len(table["rows"]) for table in get("/leaderboard?format=json")["tables"]) == 3

        retry = server.http.post(
            "/jobs",
            data=done["order"],
            files={"predictions": ("steady.jsonl", Path("steady.jsonl").read_bytes())},
            headers={"Idempotency-Key": "build-1"},
        )
        assert (retry.status_code, retry.json()["id"]) == (200, done["id"])


def test_a_hidden_test_keeps_its_rounds_and_its_results(tmp_path):
    with Server(tmp_path, "--hidden-test", HARNESS_HOME="hidden") as server:
        prompts = server.http.get("/tasks/custom/prompts").raise_for_status().text.splitlines()
        assert list(map(json.loads, prompts)) == lines(STORED / "printed/hidden-prompts.jsonl")

        (job,) = server.http.get("/jobs").json()
        expected = values(recorded("printed/hidden-results.json")["metrics"])
        assert_has(
            values(server.http.get(f"/jobs/{job['id']}/results").json()["metrics"]), expected
        )
        assert server.http.get(f"/jobs/{job['id']}/samples").is_client_error

        (entry,) = (STORED / "hidden").rglob("predictions.jsonl")
        _, again = server.evaluate(entry, task="custom", metrics="f1")
        assert again.metrics["f1"].value == pytest.approx(expected["f1"])
