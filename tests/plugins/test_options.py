"""Plugins declare their own options, and a script can register one without a package."""

import pickle
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import Field

import harness
from harness.metric import Measure, Metric
from harness.options import RunOptions, Settings
from harness.plugins import registry
from harness.plugins.options import with_plugins
from harness.provider import Backend, Identity, Reply
from harness.tasks.light import SEEN
from tests.core.fakes import Echo


class LengthOptions(Settings):
    """Length"""

    max_words: int = Field(3, ge=1, description="Most words in a brief reply.")


def prepare(job, options):
    most = LengthOptions.of(options).max_words
    return Measure.mean(f"brief|words:{most}", lambda case: len(case.reply.split()) <= most)


class DroneOptions(Settings):
    """Drone"""

    hums: int = 1


class Drone:
    def __init__(self, spec, job):
        self.hums = DroneOptions.of(spec).hums

    def identity(self):
        return Identity(weights=f"drone-{self.hums}")

    def reply(self, requests, decoding):
        return enumerate(Reply(" ".join(["hum"] * self.hums)) for _ in requests)


BRIEF = Metric("Brief replies", prepare, options=LengthOptions, option="max_words", scale="rate")
RUN = "run --task light_seen --sample --json"


@pytest.fixture(autouse=True)
def plugins():
    harness.register("brief", BRIEF)
    harness.register("drone", Backend({"drone": ""}, "drone".__eq__, Drone, options=DroneOptions))


def brief(cli, flags):
    return cli(f"{RUN} {flags}").json["metrics"]["brief"]["value"]


def test_a_metrics_and_a_providers_options_are_flags(cli):
    assert brief(cli, "--model drone --metrics brief --hums 3") == 1
    assert brief(cli, "--model drone --metrics brief --hums 4") == 0
    assert brief(cli, "--model drone --hums 4 --max-words 4") == 1  # the option asks for it
    assert "Most words in a brief reply" in cli("run --help").out
    assert "max_words" in cli(f"{RUN} --model drone --max-words 0").err


def test_they_are_keywords_and_are_stored_with_the_run():
    run = harness.run("light_seen", "drone", sample=True, hums=5, max_words=5)
    assert run.results.metrics["brief"].signature == "brief|words:5"
    assert run.manifest.options == {"model": "drone", "sample": True, "hums": 5, "max_words": 5}
    with pytest.raises(harness.InputError, match="Did you mean max_words"):
        harness.run("light_seen", "drone", sample=True, max_word=5)


def test_a_providers_option_is_a_key_of_an_alias_and_the_flag_wins(cli):
    Path("harness.toml").write_text('[models.bore]\nmodel = "drone"\nhums = 9\n')
    assert brief(cli, "--model bore --metrics brief") == 0
    assert brief(cli, "--model bore --metrics brief --hums 2") == 1


def test_a_task_gets_its_own_option(cli):
    class LastOptions(Settings):
        last: int = 1

    class Last:
        options = LastOptions

        def __getattr__(self, name):
            return getattr(SEEN, name)

        def load(self, options, split="test"):
            whole = SEEN.load(options, split)
            return replace(whole, everything=whole.everything[-LastOptions.of(options).last :])

    harness.register("last", Last())
    assert cli("run --task last --sample --model drone --last 2 --json").json["dialogues"] == 2


def test_combined_options_can_be_sent_to_another_process():
    options = with_plugins(RunOptions).parse({"max_words": 7, "nli": "x"})
    assert pickle.loads(pickle.dumps(options)).given() == {"max_words": 7, "nli": "x"}


def test_an_option_cannot_take_anothers_name_or_be_required(cli):
    class Rival(Settings):
        limit: str = ""

    class Demanding(Settings):
        needed: int

    harness.register("rival", replace(BRIEF, options=Rival, option=None))
    outcome = cli(f"{RUN} --model drone --limit 2")
    assert (outcome.json["dialogues"], "already one named 'limit'" in outcome.err) == (2, True)
    with pytest.raises(harness.InputError, match="'needed' has no default"):
        harness.register("demanding", replace(BRIEF, options=Demanding))


def test_a_script_registers_a_provider_but_takes_no_installed_name():
    harness.register("parrot", Echo())
    assert harness.run("light_seen", "parrot", sample=True, metrics="f1").results.complete
    for name, plugin in (("f1", BRIEF), ("gold", Echo()), ("other", object())):
        with pytest.raises(harness.InputError):
            harness.register(name, plugin)
    assert registry.METRICS.get("f1") is not BRIEF
