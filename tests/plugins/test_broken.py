"""A broken plugin is named, and stops only a command that asks for it."""

import json
import math
from pathlib import Path

import pytest

import harness
from harness.classifier import CLASSIFIERS
from harness.cli.main import COMMANDS
from harness.metric import Measure, Metric
from harness.models.names import resolve
from harness.plugins import registry
from tests.plugins.conftest import rescan

GOLD = "run --task light_seen --sample --limit 2 --model gold --metrics f1"
REGISTRIES = {
    found.group.removeprefix("harness."): found
    for found in (*vars(registry).values(), CLASSIFIERS, COMMANDS)
    if isinstance(found, registry.Registry)
}
NAMES_IT = {
    "tasks": "list tasks",
    "metrics": GOLD,
    "providers": GOLD,
    "corpora": "data info",
    "commands": "--help",
    "classifiers": "train-estimator --kind odd",
}
ASKS_FOR_IT = {
    "tasks": "run --task odd --model gold",
    "metrics": f"{GOLD},odd",
    "providers": "run --task light_seen --sample --model odd:x",
    "corpora": "data info odd",
    "commands": "odd",
    "classifiers": "train-estimator --kind odd",
}
IMPORTS = """
from dataclasses import replace
from harness.adapters.gold import BACKEND
from harness.metric import Measure, Metric
from harness.provider import ModelSpec
from harness.tasks.corpora import LIGHT
from harness.tasks.custom import CUSTOM
from harness.tasks.metrics.overlap import F1
ODD = replace(BACKEND, names={"odd:NAME": ""}, claims=lambda name: name.startswith("odd:"))
"""


@pytest.fixture
def install(use_site, tmp_path):
    """Installs a package of one module, whose `IT` is the plugin."""

    def add(group, source, name="odd", package="oddity"):
        site = tmp_path / f"site-{package}"
        (info := site / f"{package}-1.dist-info").mkdir(parents=True, exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[harness.{group}]\n{name} = {package}:IT\n")
        (site / f"{package}.py").write_text(IMPORTS + source)
        use_site(site)

    return add


def assert_the_rest_works(cli):
    assert cli(f"{GOLD} --json --out run").json["metrics"]["f1"]["value"] == 1
    assert len(cli("list tasks --json").json) == len(registry._built_in("harness.tasks"))
    for command in ("--help", "list", "data info", "compare run run", "leaderboard run"):
        outcome = cli(command)
        assert outcome.code == 0, outcome.err


def assert_named_and_harmless(cli, group, reason):
    said = cli(NAMES_IT[group]).err
    assert ("'odd' (oddity:IT)" in said, reason in said) == (True, True), said
    assert_the_rest_works(cli)
    rescan()
    refused = cli(ASKS_FOR_IT[group])
    assert (refused.code, reason in refused.err) == (2, True), refused.err


@pytest.mark.parametrize("group", NAMES_IT)
@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import no_such_module", "no_such_module"),
        ("raise SystemExit(0)", "SystemExit"),
        ("IT = 42", "int"),
    ],
)
def test_one_that_does_not_load(cli, install, group, source, reason):
    install(group, source)
    assert_named_and_harmless(cli, group, reason)


@pytest.mark.parametrize(
    ("group", "value", "reason"),
    [
        ("tasks", "replace(CUSTOM, metrics='f1')", "`metrics` must be a tuple"),
        ("tasks", "replace(CUSTOM, metrics=(F1,))", "must be a str, not Metric"),
        ("tasks", "type(CUSTOM)", "summary"),
        ("metrics", "replace(F1, option='colour')", "'colour', is not a scoring option"),
        ("metrics", "replace(F1, needs='text')", "`needs` is not one of"),
        ("providers", "replace(ODD, claims=lambda name: 1 / 0)", "ZeroDivisionError"),
        ("providers", "replace(ODD, claims=lambda name: True)", "which is built in"),
        ("providers", "replace(ODD, claims=lambda name: '/' in name)", "which is built in"),
        ("providers", "replace(ODD, claims='gold'.__eq__)", "model name 'gold'"),
        ("providers", "replace(ODD, aliases={'gold': ModelSpec(model='x:')})", "name 'gold'"),
        ("providers", "replace(ODD, aliases={'vicuna': ModelSpec(model='x:')})", "name 'vicuna'"),
        ("providers", "replace(ODD, aliases={'ft-a': ModelSpec(model='x:')})", "name 'ft-a'"),
        ("providers", "replace(ODD, aliases={'a': 'x:'})", "must be a ModelSpec"),
        ("providers", "replace(ODD, names=['odd:NAME'])", "AttributeError"),
        ("corpora", "replace(LIGHT, files={})", "the folder 'light'"),
        ("commands", "lambda when: None\nIT.__annotations__['when'] = int | str", "Union"),
    ],
)
def test_one_that_breaks_its_contract(cli, install, group, value, reason):
    install(group, f"IT = {value}")
    assert_named_and_harmless(cli, group, reason)
    assert resolve("vicuna").model == "lmsys/vicuna-7b-v1.3"


@pytest.mark.parametrize("fault", ["1 / 0", "__import__('sys').exit(0)"])
def test_a_claim_that_raises_for_one_name_is_passed_over(cli, install, tiny_model, fault):
    install("providers", f"IT = replace(ODD, claims=lambda name: 'tiny' in name and {fault})")
    outcome = cli("run --task custom --sample --limit 1 --metrics ppl --json --model", tiny_model)
    assert outcome.json["metrics"]["ppl"]["value"] > 1
    assert "The provider 'odd' (oddity:IT) failed" in outcome.err


@pytest.mark.parametrize("group", REGISTRIES)
def test_a_built_in_name_stays_with_the_built_in_one(install, caplog, group):
    name = REGISTRIES[group].names()[0]
    ours = REGISTRIES[group].get(name)
    install(group, "IT = None", name)
    assert REGISTRIES[group].get(name) is ours
    assert f"Leaving out {name!r} of oddity" in caplog.text


def test_a_name_that_two_packages_want_goes_to_neither(cli, install):
    for package in ("one", "two"):
        install("metrics", "IT = F1", package=package)
    refused = cli(f"{GOLD},odd")
    assert (refused.code, "'odd' of one and two" in refused.err) == (2, True)
    assert_the_rest_works(cli)


def test_a_task_may_have_a_data_sets_name(cli, install):
    install("tasks", "IT = CUSTOM", "light")
    assert "light_test.jsonl" in cli("data info").out


def test_what_an_import_prints_stays_out_of_the_results(cli, install):
    install("metrics", "print('Welcome!'); IT = F1")
    outcome = cli(f"{GOLD},odd --json")
    assert (outcome.json["metrics"]["odd"]["value"], "Welcome!" in outcome.err) == (1, True)


def test_an_outside_command_runs(cli, install):
    install("commands", "def IT(word: str) -> None:\n    'Shouts.'\n    print(word.upper())")
    assert (cli("odd hey").out, "Shouts." in cli("--help").out) == ("HEY\n", True)


@pytest.mark.parametrize("gone", [False, True], ids=["broken", "uninstalled"])
def test_runs_outlive_the_plugin_of_one_of_their_metrics(cli, install, gone):
    install("metrics", "IT = F1")
    assert cli(f"{GOLD},odd --out run").code == 0
    entry = "" if gone else "[harness.metrics]\nodd = no_such_module:IT\n"
    Path("site-oddity/oddity-1.dist-info/entry_points.txt").write_text(entry)
    rescan()
    assert cli(f"{GOLD} --out run").code == 0
    assert "odd" in json.loads(Path("run/results.json").read_text())["metrics"]
    compared = cli("compare run run --json").json
    assert (list(compared["metrics"]), "odd" in str(compared["notes"])) == (["f1"], True)
    board = cli("leaderboard run")
    assert (board.code, "Leaving out odd" in board.err) == (0, True)
    gate = cli("check run --baseline run")
    assert (gate.code, "'odd'" in gate.err) == (2, True)


@pytest.mark.parametrize("score", [7, -1, math.nan])
def test_a_value_outside_a_metrics_bounds_is_no_result(register, score):
    metric = Metric("Length", lambda *_: Measure.mean("length|v:1", lambda case: score))
    register(registry.METRICS, "length", metric)
    with pytest.raises(harness.InputError, match=f"gave {score}, but its `bounds` are 0 to 1"):
        harness.run("light_seen", "gold", sample=True, metrics="length")


@pytest.mark.parametrize("group", REGISTRIES)
def test_the_built_in_plugins_would_pass_as_outside_ones(group):
    for name in REGISTRIES[group].names():
        REGISTRIES[group].validate(REGISTRIES[group].get(name), list)
