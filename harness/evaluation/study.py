"""A study: one ordinary run for each combination of models, tasks, instructions and seeds."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field

from harness.data import config
from harness.errors import HarnessError, InputError
from harness.evaluation.resume import AlreadyFinished, slug
from harness.hashing import fingerprint
from harness.local import keep_loaded
from harness.models.names import model_name
from harness.options import ApiOptions
from harness.provider import spending_together
from harness.store.journal import read_versioned, write_json
from harness.store.reader import Run
from harness.util.record import Record

log = logging.getLogger(__name__)

FORMAT = 1
AXES = ("model", "task", "instructions", "seed")
"""The model varies slowest, so that each is loaded once."""

Combination = dict[str, Any]


@dataclass(frozen=True)
class Study:
    """The runs of a study that finished, and why each of the others did not."""

    runs: list[Run] = field(default_factory=list)
    failures: dict[str, HarnessError] = field(default_factory=dict)
    """By the combination's description."""

    @property
    def complete(self) -> bool:
        return not self.failures and all(run.results.complete for run in self.runs)


class _Progress(Record):
    """The folders of a study's finished runs, kept until all have finished.

    A run of an API model gets a new folder each time, so a resumed study would pay for it again.
    """

    format: int = FORMAT
    folders: dict[str, str] = Field(default_factory=dict)


def each_run(arguments: Mapping[str, Any]) -> list[Combination]:
    """The arguments of each run of a study. There is only one if no axis has several values."""
    grid = _combinations(arguments)
    shared = {name: value for name, value in arguments.items() if name not in AXES}
    if len(grid) == 1 or not (out := shared.get("out")):
        return [shared | combination for combination in grid]
    return [shared | each | {"out": Path(out).expanduser() / _folder(each)} for each in grid]


def _combinations(arguments: Mapping[str, Any]) -> list[Combination]:
    """Each combination of the axes' values. An axis has one value, or a list of them."""
    axes = {}
    for name in AXES:
        given = arguments.get(name)
        values = given if isinstance(given, list | tuple | range) else [given]
        if values := list(dict.fromkeys(value for value in values if value is not None)):
            axes[name] = values
    if arguments.get("name") and len(axes.get("model", ())) > 1:
        raise InputError("--name would call all the models the same. Give them aliases instead.")
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def run_study(evaluate: Callable[..., Run], arguments: Mapping[str, Any]) -> Study:
    """Call `evaluate` for each combination. One that fails does not stop the others."""
    grid, study = {describe(one): one for one in each_run(arguments)}, Study()
    ignored = {*AXES, *ApiOptions.model_fields}  # so that a higher --max-cost resumes the study
    plain = sorted(f"{k}={v}" for k, v in arguments.items() if k not in ignored and not callable(v))
    file = config.home() / "runs" / ".studies" / f"{fingerprint([*grid, *plain])}.json"
    done = (read_versioned(_Progress, file, FORMAT) if file.exists() else _Progress()).folders
    with keep_loaded(), spending_together():
        for number, (label, one) in enumerate(grid.items(), start=1):
            log.info("Run %d of %d: %s", number, len(grid), label)
            try:
                run = evaluate(**one | ({"out": done[label]} if label in done else {}))
            except AlreadyFinished as finished:
                run = finished.run
                log.warning("It had finished in %s, so nothing was asked again.", run.path)
            except Exception as error:  # a plugin or a library may raise anything
                failure = HarnessError(f"{type(error).__name__}: {error}")
                study.failures[label] = error if isinstance(error, HarnessError) else failure
                log.warning("%s failed: %s", label, study.failures[label])
                continue
            study.runs.append(run)
            if run.manifest.run.remote and not one.get("out"):
                done[label] = str(run.path)
                file.parent.mkdir(parents=True, exist_ok=True)
                write_json(file, _Progress(folders=done))
    if study.complete:
        file.unlink(missing_ok=True)
    return study


def describe(combination: Combination) -> str:
    """A combination in messages, as in `smollm2, light_seen, seed 1`."""
    words = {name: _text(name, combination[name]) for name in AXES if name in combination}
    return ", ".join(f"seed {text}" if name == "seed" else text for name, text in words.items())


def _folder(combination: Combination) -> str:
    """A run's folder within --out. The hash keeps apart names that differ only in punctuation."""
    names = [_text(name, value) for name, value in combination.items()]
    short = (
        f"seed{n}" if axis == "seed" else Path(n).name
        for axis, n in zip(combination, names, strict=True)
    )
    return "-".join([*map(slug, short), fingerprint(names)[:6]])


def _text(axis: str, value: Any) -> str:
    return model_name(value) if axis == "model" else str(value)
