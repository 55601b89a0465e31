"""The README and docs: their commands exist, the quick ones run, and their links hold."""

import json
import re
import shlex
from pathlib import Path

import pytest
import typer

from harness.cli.main import build_app

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TESTED_ELSEWHERE = {"chat", "lm-eval", "submit", "parlai:ir_baseline"}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands(page):
    text = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    return [
        shlex.split(line, comments=True) for line in re.findall(r"(?m)(?:^| )harness (.*)", text)
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_valid_options_and_links_have_targets(page):
    for words in commands(page):
        command = typer.main.get_command(build_app(words))
        while words and words[0] in getattr(command, "commands", ()):
            command, words = command.commands[words[0]], words[1:]
        assert not getattr(command, "commands", None), words
        command.make_context("harness", words)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_commands_on_the_bundled_sample_run(cli, tiny_model):
    Path("harness.toml").write_text(f"[models]\nsmollm2 = {json.dumps(str(tiny_model))}\n")
    pages = [page for page in PAGES if page.name != "plugins.md"]
    found = [words for page in pages for words in commands(page) if "--sample" in words]
    quick = [words for words in found if TESTED_ELSEWHERE.isdisjoint(words)]
    assert quick
    for words in quick:
        outcome = cli("", *words)
        assert outcome.code == 0, (words, outcome.err)


def test_the_python_example_runs(capsys):
    [example] = blocks(ROOT / "docs/usage.md", "python")
    exec(example)
    assert capsys.readouterr().out.startswith("1.0 ")


def test_the_guide_for_a_bots_owner_runs_as_written(cli):
    page = ROOT / "docs/your-bot.md"
    files = {"text": "hesper.txt", "python": "bot.py", "toml": "hesper.toml", "json": "logs.jsonl"}
    for language, name in files.items():
        Path(name).write_text(*blocks(page, language))
    sheet, rules, check, logs, validate = commands(page)
    outcomes = [cli("", *words) for words in (sheet, rules, check, logs)]
    assert [outcome.code for outcome in outcomes] == [0, 0, 1, 0]
    assert "8 of 8 conversations were clean" in outcomes[0].out
    assert "Probe Do you remember my name?" in outcomes[0].out
    assert "secret: nosy, round 3" in outcomes[1].out
    assert "1 of 2 conversations were clean" in outcomes[3].out

    rows = Path("runs/logs/turns.csv").read_text("utf-8").splitlines()
    labelled = (f"{row},{label}\n" for row, label in zip(rows, ["label", 1, 0], strict=True))
    Path("labelled.csv").write_text("".join(labelled), "utf-8")
    [found] = cli("", *validate[: validate.index("--judge")], "--json").json["labels"].values()
    assert found["metrics"]["in_character"]["f1"]["value"] == 1
