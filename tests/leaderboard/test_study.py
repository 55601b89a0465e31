"""Prompts and tasks side by side, tables for a paper, and the commands that repeat a figure."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import harness
from tests import openai_server
from tests.comparison.runs import edit, noisy, score
from tests.leaderboard.test_board import ranks, stories


@pytest.fixture
def prompts():
    for folder, mean in {"kind": 7, "curt": 3}.items():
        Path(f"{folder}.txt").write_text(f"Be {folder}.")
        score(f"runs/{folder}", noisy(0, mean=mean), name="bot", instructions=f"{folder}.txt")


def test_two_prompts_have_two_titles(prompts, tables):
    titles = ["Custom dialogues (curt.txt)", "Custom dialogues (kind.txt)"]
    assert [table["title"] for table in tables()] == titles
    Path("kind.txt").write_text("Be kinder.")
    score("runs/kinder", noisy(0), name="bot", instructions="kind.txt")
    assert len({table["title"] for table in tables()}) == len({t["key"] for t in tables()}) == 3


def test_prompts_can_be_ranked_together(prompts, cli, tables):
    [table] = tables("--vary", "instructions,judge")
    assert ranks(table) == {"bot, kind.txt": 1, "bot, curt.txt": 2}
    cli("leaderboard --vary instructions --transcripts 1")
    told = stories()[0]["dialogues"][0]["instructions"]
    assert told == [{"rows": [0], "text": "Be kind."}, {"rows": [1], "text": "Be curt."}]


def test_several_tasks_make_a_table_of_models_by_tasks(cli):
    score("runs/a", noisy(0)), score("runs/b", noisy(0, mean=2))
    assert cli("leaderboard --json").json["overview"] is None
    harness.run("personachat", "gold", sample=True, metrics="dist1,f1", name="a")
    overview = cli("leaderboard --json --out b.md").json["overview"]
    assert overview["columns"][1:] == [
        "Custom dialogues: F1 (%)",
        "PersonaChat, sample data: F1 (%)",
    ]
    a, b = (f"{10 * noisy(0, mean=mean).mean():.2f}" for mean in (5, 2))
    assert overview["rows"] == [["a", f"{a} (1)", "100.00"], ["b", f"{b} (2)", "-"]]
    assert "## Models by tasks" in Path("b.md").read_text()


def test_a_team_and_skipped_records_are_shown(tables):
    run = score("runs/a", noisy(0))
    edit(run.path / "manifest.json", lambda found: found["provider"].update(team="Hive"))
    edit(run.path / "results.json", lambda found: found.update(skipped=3))
    [table] = tables()
    assert (table["rows"][0]["team"], "3 records" in table["notes"][0]) == ("Hive", True)


class TestLatex:
    def test_chosen_columns_plain_cells_and_a_label(self, cli):
        run = score("runs/a", noisy(0), metrics="f1,bleu1,dist1")
        score("runs/b", noisy(0, mean=2), metrics="f1,bleu1,dist1")
        cli("leaderboard --columns bleu1,f1 --out b.tex")
        text, found = Path("b.tex").read_text(), run.results.metrics
        assert r"Model & Rank & BLEU-1 & F1 (\%) \\" in text
        cells = rf"\textbf{{{found['bleu1'].value:.3f}}} & \textbf{{{100 * found['f1'].value:.2f}}}"
        assert rf"a & 1 & {cells} \\" in text
        labels = re.findall(r"\\label\{(tab:custom-[\w-]+)\}", text)
        assert len(set(labels)) == text.count(r"\begin{tabular}") == 3
        outcome = cli("leaderboard --columns f2")
        assert (outcome.code, "They have: f1, bleu1, dist1" in outcome.err) == (2, True)

    def test_reported_figures_have_the_units_of_measured_ones(self, cli):
        harness.run("light_seen", "gold", sample=True, metrics="word_f1")
        [paper] = cli("leaderboard --reported --json").json["reported"]
        assert paper["panel"]["columns"][1:4] == [
            "Consist. Prob. (%)",
            "GPT-4 score",
            "Word F1 (%)",
        ]
        assert paper["panel"]["rows"][0][1:5] == ["37.8", "4.22", "12.20", "0.074"]

    @pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on the PATH")
    def test_a_long_wide_table_compiles_and_fits_the_page(self, cli):
        metrics = "f1,word_f1,bleu1,bleu2,sacrebleu,dist1,dist2"
        score("runs/a", noisy(0, 4), metrics=metrics, name="org/A_long-name & 100% of it ü")
        for number in range(40):
            shutil.copytree("runs/a", f"runs/{number}")
        cli("leaderboard --out b.tex")
        start = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        Path("paper.tex").write_text(start + r"\input{b}\end{document}")
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
        log = subprocess.run(command, capture_output=True, check=True).stdout.decode("latin-1")
        assert not re.search("Overfull|Float too large|multiply", log)


class TestCommands:
    def repeat(self, cli, tables, folder, *more):
        """Runs the page's commands into a new folder, and returns them with their figures."""
        commands = tables(folder)[0]["rows"][0]["command"].splitlines()
        found = {}
        for command in commands:
            found |= cli("", *shlex.split(command)[1:], *more, "--json").json["metrics"]
        expected = harness.load_run(folder).results.metrics
        assert {n: (m["value"], m["signature"]) for n, m in found.items()} == {
            name: (result.value, result.signature) for name, result in expected.items()
        }
        return commands

    def test_a_rubric_that_a_later_scoring_dropped(self, cli, tables):
        Path("own.jinja").write_text("Be harsh: {{ reply }}")

        def rate(call):
            return json.dumps({"reason": "So.", "rating": 2 if "harsh" in call.text else 8})

        with openai_server.Server(rate) as server:
            alias = f'[models.critic]\nmodel = "openai:critic"\nbase_url = "{server.url}"\n'
            Path("harness.toml").write_text(alias)
            score("a", noisy(0, 3), judge="critic", rubric="own.jinja")
            score("a", noisy(0, 3), judge="critic", metrics="judge")
            [command] = self.repeat(cli, tables, "a", "--out", "again")
        assert ("--judge critic" in command, "--rubric" in command) == (True, False)

    def test_metrics_that_were_added_to_a_stored_run(self, cli, tables):
        harness.score(score("a", noisy(0, 3)), metrics="dist1")
        self.repeat(cli, tables, "a", "--out", "again")

    def test_logs(self, cli, tables):
        score("b", noisy(0, 3))
        harness.score("custom", data="data.jsonl", metrics="dist1", out="a")
        assert self.repeat(cli, tables, "a") == [
            "harness score --task custom --data data.jsonl --metrics dist1"
        ]

    def test_an_audit(self, cli, tables):
        Path("bee keeper.txt").write_text("You are Bo, a beekeeper.")
        Path("bot.py").write_text("def reply(messages):\n    return f'Hum {len(messages)}.'\n")
        flags = "--model python:bot.py:reply --rounds 2 --limit 3 --metrics dist1 --out a"
        assert cli(f"audit {flags}", "bee keeper.txt").code == 0
        [command] = self.repeat(cli, tables, "a")
        assert command.startswith("harness audit 'bee keeper.txt' ")

    def test_a_run_that_lm_eval_made(self, cli, tables):
        run = score("a", noisy(0, 3))
        options = {"lm-eval": "harness_custom", "data": "data.jsonl", "seed": 0}
        edit(run.path / "manifest.json", lambda found: found.update(options=options))
        assert self.repeat(cli, tables, "a") == ["harness score a --metrics f1"]
