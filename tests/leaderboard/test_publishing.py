"""An export overwrites nothing else, and gives away nothing private."""

import re
import shutil
from pathlib import Path

import pytest

import harness
from harness.service.redaction import redact_setting
from tests import openai_server
from tests.comparison.runs import edit, noisy, score, write_data
from tests.leaderboard.test_board import stories

FORMATS = ("html", "csv", "md", "tex", "json")
EVERY = " ".join(f"--out board.{kind}" for kind in FORMATS)
STORED = Path(__file__).parent / "exports"


def exported():
    return "\n".join(Path(f"board.{kind}").read_text() for kind in FORMATS)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("runs/a/results.json", None),
        ("runs/a/manifest.json", None),
        ("replies.csv", "dialogue_id,response\n1,Hello\n"),
        ("README.md", "# A bot\n\n## Use\n\nRun it.\n"),
        ("paper.tex", "\\documentclass{article}\n"),
        ("index.html", "<!doctype html><title>Home</title>"),
    ],
)
def test_another_file_is_refused_before_any_output_is_written(cli, file, content):
    score("runs/a", noisy(0))
    if content:
        Path(file).write_text(content)
    before = Path(file).read_bytes()
    outcome = cli(f"leaderboard --out first.html --out {file}")
    assert (outcome.code, "is not a leaderboard" in outcome.err) == (2, True)
    assert (Path(file).read_bytes(), Path("first.html").exists()) == (before, False)


@pytest.mark.parametrize("kind", FORMATS)
def test_an_export_replaces_an_earlier_one_and_keeps_its_mode(cli, kind):
    """The stored ones are the beginnings of what version 0.1.0 wrote."""
    file = Path(shutil.copy(STORED / f"board.{kind}", "."))
    file.chmod(0o600)
    for name in ("zephyr", "quokka"):
        score(f"runs/{name}", noisy(0))
        assert cli(f"leaderboard --out {file}").code == 0
        assert name in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600


def test_own_dialogues_are_quoted_only_when_asked_for(cli, scorers):
    score("runs/own", noisy(0), metrics=scorers)
    harness.run("personachat", "gold", sample=True, metrics="f1")
    assert "leaves out the text of your own" in cli(f"leaderboard {EVERY}").err
    assert not re.search(r"said\d|question \d|beekeeper", exported())
    assert [bool(story) for story in stories()] == [False, True]
    assert "has the text of your own" in cli("leaderboard --transcripts 3").err
    assert "beekeeper" in Path("board.html").read_text()


def test_own_instructions_on_public_dialogues_are_private(cli):
    Path("prompt.jinja").write_text("The password is swordfish.")
    harness.run("personachat", "gold", sample=True, metrics="f1", instructions="prompt.jinja")
    cli(f"leaderboard {EVERY}")
    assert "swordfish" not in exported()


def test_labels_of_own_data_are_private(cli):
    run = score("runs/a", noisy(0), data=write_data(system="Project Falcon"))
    part = {"value": 0.5, "turns": 1}
    parts = {"Project Falcon": part, "long_replies": part}
    edit(run.path / "results.json", lambda found: found["metrics"]["f1"].update(parts=parts))
    cli(f"leaderboard {EVERY}")
    assert ("Falcon" in exported(), "long_replies" in exported()) == (False, True)


def test_no_address_or_private_path_is_exported(cli, tmp_path):
    folder = tmp_path / "Acme Corp" / "secret"
    folder.mkdir(parents=True)
    data = write_data(folder / "chats.jsonl", dialogues=2)
    with openai_server.Server(lambda call: "Hello.") as server:
        Path("harness.toml").write_text(
            f'[models.bot]\nmodel = "openai:bot"\nbase_url = "{server.url}"\n'
        )
        run = harness.run("custom", "bot", data=data, metrics="f1")
    where = {"checkpoint": str(folder / "tuned"), "training": {"data": [str(data)]}}
    edit(run.path / "manifest.json", lambda found: found["provider"].update(where))
    model = f"lm-eval:hf,base_url={server.url},tokenizer={folder}/tokens"
    edit(run.path / "results.json", lambda found: found.update(model=model))
    cli(f"leaderboard --transcripts 5 {EVERY}")
    assert not re.search(rf"127\.0|:{server.server_port}\b|Acme|secret|{tmp_path.name}", exported())
    assert "--data chats.jsonl" in exported()


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ("~/Acme, Inc/bot/", "bot"),
        ("../clients/acme/chats.jsonl", "chats.jsonl"),
        (r"C:\Users\me\bot", "bot"),
        ("parlai:/srv/my models/bot", "parlai:bot"),
        (
            "judge|model:lm-eval:x,base_url=gpu7:80|v:1",
            "judge|model:lm-eval:x,base_url=[address]|v:1",
        ),
        ("gpu.example.test:8000/v1", "[address]"),
        ("org/model", "org/model"),
        ("openai:qwen2.5:72b", "openai:qwen2.5:72b"),
        ("user:a|rounds:12", "user:a|rounds:12"),
    ],
)
def test_what_is_left_of_a_setting(setting, shown):
    assert redact_setting(setting) == shown
