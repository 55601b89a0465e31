import json
import os
import pty
import subprocess
import sys
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import pytest
import typer

import harness
from harness.cli.main import build_app
from harness.models.names import resolve
from harness.options import ModelOptions, RunOptions, ScoreOptions
from harness.plugins import registry
from harness.plugins.options import with_plugins

GOLD = "run --task light_seen --sample --model gold"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --task light_unsen --model gold", "Did you mean light_unseen"),
        ("run --task light_seen --sample --model smolm2", "Did you mean smollm2"),
        ("run --task light_seen --sample --model nope:x", "Unknown model 'nope:x'"),
        (f"{GOLD} --metrics f1,blue1", "Did you mean bleu1"),
        (f"{GOLD} --metrics ppl", "needs log-probabilities, which gold does not give"),
        (f"{GOLD} --metrics ,", "Invalid metrics"),
        (f"{GOLD} --limt 3", "--limit"),
        (f"{GOLD} --limit 0", "Invalid limit"),
        (f"{GOLD} --temperature nan", "Invalid temperature"),
        (f"{GOLD} --dtype fp32", "float32"),
        (f"{GOLD} --data x", "Pass only one"),
        (f"{GOLD} --rubric r.jinja", "--judge"),
        (f"{GOLD} --knowledge", "does not apply"),
        ("run --task personachat --sample --model gold --metrics f1 --top-k 5", "--temperature"),
        ("run --task custom --model gold", "--data"),
        ("run --task topdial --model gold", "no-data does not exist"),
        ("run --task topdial --model gold --data .", "dialogue_test_seen.jsonl"),
        ("score --task light_seen --sample --predictions none.txt", "Cannot read none.txt"),
        ("prompts --task light_seen --sample --model gold", "none to show"),
        ("list modles", "models"),
        ("rnu", "run"),
    ],
)
def test_bad_input_is_named_with_status_2(cli, command, message):
    outcome = cli(command)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_the_table_gives_values_intervals_drift_and_rounds(cli):
    lines = cli("run --task topdial --sample --model gold --metrics succ,bleu1").out.splitlines()
    rows = [line.split() for line in lines]
    assert "model-written sample" in lines[1]
    assert ["succ", "(%)", "100.00", "71.24", "to", "100.00", "+0.00", "17"] in rows
    assert ["1", "12", "-", "1.000"] in rows
    assert "movie" in [row[0] for row in rows if row]


def test_defaults_leave_out_what_the_model_cannot_give_and_say_so(cli, register):
    task = replace(registry.TASKS.get("personachat"), metrics=("hits@1", "f1"))
    register(registry.TASKS, "personachat", task)
    outcome = cli("run --task personachat --sample --model gold --json")
    assert list(outcome.json["metrics"]) == ["f1"]
    assert "Leaving out hits@1" in outcome.err


def test_names_stay_text_and_stay_inside_the_home(cli, monkeypatch):
    monkeypatch.setenv("HARNESS_HOME", "home")
    outcome = cli(f"{GOLD} --metrics f1 --name", "../../[/red]:smile:\x1b[2J")
    assert outcome.out.startswith("../../[/red]:smile:\\x1b[2J on light_seen")
    [run] = cli("list runs --json").json
    assert (Path(run["folder"]).parent, run["status"]) == (Path("home/runs/light_seen"), "complete")


def test_list_names_everything(cli):
    listed = cli("list --json").json
    assert len(listed["tasks"]) == 9
    assert {"vicuna", "gold"} <= {row["model"] for row in listed["models"]}
    assert "word_ppl" in cli("list metrics").out


def test_a_broken_plugin_is_named_and_the_rest_work(cli, monkeypatch):
    point = metadata.EntryPoint("broken", "no_such_module:TASK", "harness.tasks")
    monkeypatch.setitem(registry._entry_points("harness.tasks"), "broken", point)
    listed = cli("list tasks")
    assert (listed.code, "light_seen" in listed.out, "no_such_module" in listed.err) == (
        0,
        True,
        True,
    )
    assert cli("run --task broken --model gold").code == 2


@pytest.mark.parametrize(
    "command",
    ["--help", "list", "score --task custom --sample --predictions p.txt --metrics f1,word_f1"],
)
def test_light_commands_never_import_torch(command):
    Path("p.txt").write_text("hello\n" * 36)
    Path("tasks.py").write_text("raise SystemExit('the user has a module of this name')")
    child = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "harness", *command.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in child.stderr.splitlines()}
    heavy = {"torch", "transformers"} | (set() if "score" in command else {"nltk", "scipy"})
    heavy |= {"numpy"} if command == "--help" else set()
    assert "typer" in imported
    assert not imported & heavy
    assert "failed to load" not in child.stderr


def test_a_terminal_gets_a_progress_bar_and_stdout_stays_json():
    screen, terminal = pty.openpty()
    child = subprocess.run(
        [sys.executable, "-m", "harness", *GOLD.split(), "--metrics", "f1", "--json"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    )
    turns = json.loads(child.stdout)["turns"]
    assert f"{turns}/{turns}".encode() in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)


def test_the_api_takes_exactly_the_command_lines_options():
    for command, settings in (("run", RunOptions), ("score", ScoreOptions)):
        flags = typer.main.get_command(build_app([command])).commands[command].params
        arguments = {"task", "model", "predictions", "folder", "dry_run", "as_json"}
        assert {flag.name for flag in flags} - arguments == set(with_plugins(settings).model_fields)
    with pytest.raises(harness.InputError, match="Did you mean temperature"):
        harness.run("light_seen", "gold", temprature=1)


def test_harness_toml_adds_and_overrides_aliases():
    text = '[models]\nshort = "org/name"\n[models.vicuna]\nmodel = "vicuna"\ndtype = "float16"\n'
    Path("harness.toml").write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    assert resolve("short").model == "org/name"
    spec = resolve("vicuna")
    assert (spec.model, spec.template, spec.dtype) == ("lmsys/vicuna-7b-v1.3", "vicuna", "float16")
    assert resolve("vicuna", ModelOptions(dtype="float32")).dtype == "float32"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[modles]", "Did you mean models"),
        ("[models.a]\nmodel = 'b'\ndtpye = 'x'", r"\[models.a\]: .*Did you mean dtype"),
        ("[models\n", "line 1"),
    ],
)
def test_a_bad_harness_toml_is_named(text, message):
    Path("harness.toml").write_text(text)
    with pytest.raises(harness.InputError, match=message):
        resolve("a")
