import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import harness
from harness.comparison.series import Quantity
from harness.comparison.verdict import Finding, default_tolerance
from harness.report.check import row
from harness.stats.paired import Difference
from harness.testing import assert_no_regression
from tests.comparison.runs import Scripted, edit, noisy, replies, score, write_data

ROOT = Path(__file__).parents[2]
CHECK = "check run --baseline base"


@pytest.fixture
def base():
    score("base", noisy(0))
    return noisy(0)


def verdicts(**keywords):
    return {f.name: f.verdict for f in harness.check("run", "base", **keywords).findings}


@pytest.mark.parametrize(
    ("kept", "code", "verdict"),
    [
        (noisy(0), 0, "Pass"),
        (noisy(1, mean=7), 0, "Pass"),
        (noisy(1, mean=3), 1, "Fail"),
        (noisy(1), 3, "Inconclusive"),
    ],
)
def test_three_verdicts_from_a_folder_or_a_file(cli, base, kept, code, verdict):
    score("run", kept)
    assert cli("check base --baseline ci/base.json --update").code == 0
    from_folder, from_file = cli(CHECK), cli("check run --baseline ci/base.json")
    assert (from_folder.code, from_folder.out.partition(":")[0]) == (code, verdict)
    assert from_file == from_folder


def test_update_saves_only_the_metrics_that_are_named(cli, base):
    harness.run("custom", "gold", data="data.jsonl", metrics="f1,bleu1,dist1", out="three")
    assert cli("check three --baseline b.json --update --metrics dist1,f1_drift").code == 0
    assert json.loads(Path("b.json").read_text())["metrics"] == ["dist1", "f1"]
    refused = cli("check three --baseline b.json --update --metrics ppl")
    assert (refused.code, "did not measure ppl" in refused.err) == (2, True)


def test_a_significant_drop_within_the_tolerance_passes(base):
    score("run", np.maximum(base - [1, 0, 0, 0], 0))
    assert verdicts() == {"f1": "fail"}
    assert verdicts(tolerance=0.05) == verdicts(tolerance="f1=0.05") == {"f1": "pass"}


def test_an_inconclusive_check_says_how_many_dialogues_would_decide(base):
    score("run", noisy(1))
    [finding] = harness.check("run", "base").findings
    assert finding.dialogues_needed > 30
    assert f"about {finding.dialogues_needed:,} dialogues would decide" == finding.reason


@pytest.mark.parametrize("baseline", ["base", "b.json"])
def test_a_run_on_fewer_dialogues_is_inconclusive(cli, base, baseline):
    cli("check base --baseline b.json --update")
    score("run", base[:2], data=write_data(), limit=2)
    outcome = cli("check run --baseline", baseline)
    assert (outcome.code, "only 2 of the baseline's 30" in outcome.out) == (3, True)
    assert cli("check base --baseline run").code == 0


def test_an_unchanged_run_passes_and_says_what_it_could_miss():
    score("base", noisy(0, 12))
    report = harness.check("base", "base")
    [finding] = report.findings
    assert report.verdict == "pass"
    assert finding.difference.low < -0.2 < 0.2 < finding.difference.high
    assert "can miss a fault that shows in up to 22.1% of dialogues" in report.notes[-1]


def test_dist_is_gated_only_when_it_is_named(cli):
    score("base", np.full((30, 4), 10), metrics="f1,dist1")
    padded = {n: text + " the" * 50 for n, text in enumerate(replies(np.full((30, 4), 10)))}
    score("run", np.full((30, 4), 10), texts=padded, metrics="f1,dist1")
    assert verdicts() == {"f1": "pass"}
    assert verdicts(metrics="dist1") == {"dist1": "fail"}
    assert verdicts(tolerance="dist1=0.01") == {"f1": "pass", "dist1": "fail"}
    score("only", noisy(0), metrics="dist1")
    outcome = cli("check only --baseline only")
    assert (outcome.code, "Name what to gate with --metrics" in outcome.err) == (2, True)


def test_a_row_has_the_digits_that_explain_its_verdict():
    change = Difference(
        value=-0.0004, low=-0.00047, high=-0.00033, first=0.0032, second=0.0028,
        relative=False, dialogues=60,
    )  # fmt: skip
    finding = Finding(name="dist1", verdict="fail", reason="", difference=change, tolerance=0.00032)
    assert row(finding)[2:6] == ["0.00320", "0.00280", "-0.00040", "-0.00047 to -0.00033"]
    assert row(finding)[7] == "0.00032"
    score("base", np.full((30, 4), 5))
    [_, floor] = harness.check("base", "base", floor="f1=0.50001").findings
    assert floor.reason == "50.000 breaks the floor of 50.001"


def test_one_dialogue_decides_nothing(cli):
    score("base", np.full((1, 4), 9)), score("run", np.full((1, 4), 1))
    assert cli(CHECK).code == 3


def test_significance_is_corrected_for_the_number_of_metrics():
    first = np.full((12, 4), 5)
    second = first + np.array([[-2] * 6 + [0] * 4 + [1] * 2]).T
    score("base", first), score("run", second)
    assert verdicts()["f1"] == "fail"
    assert verdicts(metrics="f1,f1_drift")["f1"] == "inconclusive"


def test_lower_is_better_for_perplexity(register):
    random = np.random.default_rng(0)
    loss = random.uniform(2, 4, 30)
    for name, shift in {"base": 0, "run": 0.1, "better": -0.1}.items():
        Scripted(noisy(0), loss + random.normal(shift, 0.01, 30)).run(register, name, "ppl")
    assert verdicts() == {"ppl": "fail"}
    assert verdicts(tolerance="ppl=0.15") == {"ppl": "pass"}
    assert harness.check("better", "base").verdict == "pass"


def test_drift_fails_where_the_mean_does_not_move(base):
    score("run", np.clip(base + np.array([1, 0, 0, -1]), 0, 10))
    assert verdicts() == {"f1": "pass"}
    assert verdicts(tolerance={"f1_drift": 0.01}) == {"f1": "pass", "f1_drift": "fail"}
    assert verdicts(floor="f1_drift=-0.02")["f1_drift floor"] == "fail"


@pytest.mark.parametrize(
    ("name", "value", "tolerance"),
    [
        ("f1", 0.22, 0.01),
        ("dist1", 0.024, 0.0024),
        ("judge", 7.0, 0.09),
        ("c_score", 0.3, 0.05),
        ("ppl", 20.0, 0.02),
        ("f1_drift", 0.22, 0.0025),
    ],
)
def test_default_tolerances(name, value, tolerance):
    assert default_tolerance(Quantity.named(name), value) == pytest.approx(tolerance)


@pytest.mark.parametrize(
    ("config", "arguments", "code"),
    [
        ("[check.floor]\nf1 = 0.4", "", 0),
        ("[check.floor]\nf1 = 0.6", "", 1),
        ("[check.floor]\nf1 = 0.6", "--floor f1=0.4", 0),
        ("[check.floor]\nf1 = 0.6", "--floor f1_drift=-1", 1),
        ("[check.ceiling]\nf1 = 0.4", "", 1),
        ("[check.floor]\njudge = 7", "", 3),
        ("[check.tasks.custom.floor]\nf1 = 0.6", "", 1),
        ("[check.tasks.topdial.floor]\nsucc = 0.6", "", 0),
        ("[check.tasks.custon.floor]\nf1 = 0.6", "", 2),
        ("[check.floors]\nf1 = 0.6", "", 2),
        ("[check.floor]\nf1 = 20", "", 2),
        ("[check.floor]\nf2 = 0.2", "", 2),
        ("[check]\nfloor = 0.2", "", 2),
        ("[check]\ntasks = 1", "", 2),
        ("", "--tolerance 2", 2),
        ("", "--tolerance f1=-0.1", 2),
        ("", "--tolerance f1=nan", 2),
        ("", "--tolerance f2=0.1", 2),
    ],
)
def test_limits_and_settings(cli, base, config, arguments, code):
    Path("harness.toml").write_text(config)
    assert cli(f"check base --baseline base {arguments}").code == code


def test_a_tolerance_that_can_never_fail_is_pointed_out(cli, base):
    assert "accepts any drop" in cli("check base --baseline base --tolerance 0.7").err


def test_a_missing_metric_never_passes(cli):
    score("base", noisy(0), metrics="f1,bleu1"), score("run", noisy(0))
    outcome = cli(CHECK)
    assert (outcome.code, "bleu1: the run did not measure bleu1" in outcome.out) == (3, True)
    assert cli("check base --baseline run --metrics bleu1").code == 3


def test_an_incomplete_run_never_passes_and_is_no_baseline(cli, base):
    shutil.copytree("base", "run")
    edit("run/results.json", lambda r: r["metrics"]["f1"].update(unscored=30))
    edit("run/results.json", lambda r: r.update(complete=False))
    assert cli(CHECK).code == cli("check run --baseline b.json --update").code == 3
    assert cli("check base --baseline run").code == 2
    Path("run/results.json").unlink()
    outcome = cli(CHECK)
    assert (outcome.code, "unfinished" in outcome.err) == (3, True)
    assert not Path("b.json").exists()


class TestBaselineFile:
    @pytest.fixture
    def file(self, cli):
        score("base", noisy(0), metrics="f1,dist1")
        assert cli("check base --baseline b.json --update").code == 0
        return Path("b.json")

    def test_is_small_repeatable_and_free_of_text(self, cli, file):
        text = file.read_text()
        assert not re.search("said|question|beekeeper|wrong", text)
        assert len(text) < 4000
        assert json.loads(text)["format"] == 2
        cli("check base --baseline b.json --update")
        assert file.read_text() == text

    def test_equals_its_run_also_after_windows_saved_it(self, file):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
        assert [
            f.difference.p for f in harness.check("base", file, metrics="f1,dist1").findings
        ] == [1, 1]

    def test_can_be_cut_to_a_limit_except_for_dist(self, file):
        score("run", noisy(0)[:8], data=write_data(), limit=8, metrics="f1,dist1")
        for baseline, dist in ((file, "inconclusive"), ("base", "pass")):
            findings = harness.check("run", baseline, metrics="f1,dist1").findings
            assert [f.verdict for f in findings] == ["inconclusive", "pass", dist]

    @pytest.mark.parametrize(
        "change",
        [
            lambda found: found.update(format=3),
            lambda found: found.update(metrics=[]),
            lambda found: found["series"]["f1"]["turns"].pop(),
            lambda found: found["series"]["f1"]["turns"][3].pop(),
            lambda found: found["series"]["f1"]["turns"][3].insert(0, [1, 2, 3]),
            lambda found: found["series"]["dist1"]["moments"][3].pop(),
            lambda found: [row.pop() for row in found["series"]["dist1"]["dialogues"]],
            lambda found: found.pop("scope"),
        ],
    )
    def test_damage_is_an_error(self, cli, file, change):
        edit(file, change)
        assert cli("check base --baseline b.json").code == 2

    @pytest.mark.parametrize("other", ["data.jsonl", "base/results.json", "base"])
    def test_update_overwrites_nothing_else(self, cli, file, other):
        before = {path: path.read_bytes() for path in Path().rglob("*.json*")}
        assert cli("check base --update --replace --baseline", other).code == 2
        assert before == {path: path.read_bytes() for path in Path().rglob("*.json*")}

    @pytest.mark.parametrize(
        ("loss", "make"),
        [
            ("its dist1", lambda: score("run", noisy(1))),
            ("10 of its 30 dialogues", lambda: score("run", noisy(1)[:20], metrics="f1,dist1")),
            (
                "another task, custom",
                lambda: harness.run("topdial", "gold", sample=True, out="run"),
            ),
            (
                "is damaged",
                lambda: (score("run", noisy(1)), edit("b.json", lambda b: b.pop("scope"))),
            ),
        ],
    )
    def test_update_drops_nothing_unasked(self, cli, file, loss, make):
        make()
        before = file.read_text()
        refused = cli("check run --baseline b.json --update")
        assert (refused.code, loss in refused.err, file.read_text()) == (2, True, before)
        assert cli("check run --baseline b.json --update --replace").code == 0
        assert cli("check run --baseline b.json").code == 0

    def test_update_takes_new_values_and_more_of_everything(self, cli, file):
        file.chmod(0o600)
        score("run", noisy(1, 40), metrics="f1,dist1,bleu1")
        assert cli("check run --baseline b.json --update").code == 0
        assert (cli("check run --baseline b.json").code, file.stat().st_mode & 0o777) == (0, 0o600)

    def test_a_diff_shows_the_dialogue_that_moved(self, cli, file):
        kept = noisy(0)
        kept[7, 1] -= 1
        score("run", kept, name="base")
        cli("check run --baseline c.json --update")
        cli("check base --baseline d.json --update --metrics f1")
        new, old = (set(Path(name).read_text().splitlines()) for name in ("c.json", "d.json"))
        assert len(new - old) == 2  # its turns, and the value


@pytest.mark.parametrize("flag", ["--junit", "--markdown"])
@pytest.mark.parametrize(
    "target", ["data.jsonl", "b.json", "base/results.json", "base", "pytest.xml", "README.md"]
)
def test_a_report_replaces_no_other_file_and_nothing_is_written(cli, base, flag, target):
    cli("check base --baseline b.json --update")
    Path("README.md").write_text("### My bot\n")
    Path("pytest.xml").write_text(
        '<?xml version="1.0"?><testsuites name="x"><testsuite name="pytest"/></testsuites>'
    )
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    other = {"--junit": "--markdown", "--markdown": "--junit"}[flag]
    assert cli(f"check base --baseline b.json {flag} {target} {other} new.txt").code == 2
    assert before == {path: path.read_bytes() for path in Path().rglob("*.*")}


def test_a_report_replaces_its_like_but_not_the_other_report(cli, base):
    score("run", noisy(1)), score("worse", noisy(1, mean=3))
    for run, code in (("base", 0), ("run", 3), ("gone", 2), ("worse", 1), ("base", 0)):
        outcome = cli(f"check {run} --baseline base --junit r.xml --markdown r.md")
        assert (outcome.code, "left as it is" in outcome.err) == (code, False)
    assert cli("check base --baseline base --junit one --markdown one").code == 2
    assert not Path("one").exists()


def test_junit_and_markdown(cli, base, monkeypatch):
    score("run", noisy(1, mean=3), name="<b>|x\x1b\n# @someone [a](b)")
    Path("summary.md").write_text("An earlier step.\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    limits = "--floor f1=0.1,judge=5"
    assert cli(f"{CHECK} {limits} --junit out/junit.xml --markdown summary.md").code == 1
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [(case.get("name"), case[0].tag) for case in suite] == [
        ("f1", "failure"),
        ("f1 floor", "system-out"),
        ("judge floor", "error"),
    ]
    earlier, heading, *rest = Path("summary.md").read_text().splitlines()
    assert earlier == "An earlier step."
    assert r"Fail: &lt;b&gt;\|x \# @&#8203;someone \[a\](b) against" in heading
    assert any(line.startswith("| f1 (%) | ❌ fail |") for line in rest)


def test_a_refusal_replaces_an_earlier_green_report(cli, base):
    reports = "--junit junit.xml --markdown report.md"
    assert cli(f"check base --baseline base {reports}").code == 0
    assert cli(f"check base --baseline gone.json {reports}").code == 2
    assert "no baseline" in ElementTree.parse("junit.xml").find(".//error").get("message")
    assert "Pass" not in Path("report.md").read_text()


def test_the_assertion(base):
    assert assert_no_regression("base", "base").verdict == "pass"
    with pytest.raises(AssertionError, match=r"f1 \(%\): significantly worse.* It went from"):
        assert_no_regression(score("worse", noisy(1, mean=3)), "base")
    with pytest.raises(AssertionError, match="dialogues would decide"):
        assert_no_regression(score("unclear", noisy(1)), "base")


def test_no_command_imports_torch(base):
    program = """
import sys
from harness.cli.main import main
for command in ("compare base base", "check base --baseline base", "leaderboard base"):
    try:
        main(command.split())
    except SystemExit as stop:
        assert not stop.code, command
assert not {"torch", "transformers", "nltk", "openai"} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on the PATH")
def test_the_documented_workflow_is_valid():
    [workflow] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/results.md").read_text(), re.S)
    done = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
