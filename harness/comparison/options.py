"""The options of `compare` and `check`, and the `[check]` table of `harness.toml`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat

from harness.data import config
from harness.errors import InputError
from harness.options import ApiOptions, Names, Settings
from harness.plugins import registry

EVERY = "default"
"""The key of the tolerance for every metric that has none of its own."""


def _split_pairs(value: object) -> object:
    """Numbers by name, from text such as `f1=0.02,ppl=0.05`. A number alone is for every metric."""
    if isinstance(value, str):
        pairs = (item.rpartition("=") for item in value.split(",") if item.strip())
        return {name.strip() or EVERY: number.strip() for name, _, number in pairs}
    if isinstance(value, dict):
        # TOML reads `judge.broken = 0.05` as a table in a table.
        flat: dict[str, object] = {}
        for name, item in value.items():
            nested = isinstance(item, dict)
            flat |= {f"{name}.{part}": n for part, n in item.items()} if nested else {name: item}
        return flat
    return {EVERY: value} if isinstance(value, int | float) else value


def _known_variations(names: tuple[str, ...]) -> tuple[str, ...]:
    if unknown := set(names) - {"instructions", "judge"}:
        raise ValueError(f"only instructions and judge can vary, not {min(unknown)}")
    return names


Variations = Annotated[Names, AfterValidator(_known_variations)]
Tolerances = Annotated[dict[str, NonNegativeFloat], BeforeValidator(_split_pairs)]
Limits = Annotated[dict[str, float], BeforeValidator(_split_pairs)]


class PairOptions(Settings):
    """What is compared"""

    metrics: Names | None = Field(
        None,
        min_length=1,
        description="Metrics or parts, as in f1,succ.Movie. Default: all that apply.",
    )
    vary: Variations | None = Field(
        None,
        description="What may differ: instructions, as after editing a system prompt, or judge.",
    )

    @property
    def varied(self) -> tuple[str, ...]:
        return self.vary or ()


class JudgeOptions(ApiOptions):
    """Pairwise judge"""

    judge: str | None = Field(None, description="The model that picks the better transcript.")
    rubric: Path | None = Field(None, description="Another template for its question (Jinja).")
    device: str | None = Field(None, description="For a local judge. Default: a GPU, if any.")


class CompareOptions(JudgeOptions, PairOptions):
    """Detail"""

    by: str | None = Field(None, description="The metric to show by round and to pick turns by.")
    turns: int = Field(5, ge=0, description="How many of the most changed turns to show.")


class CheckOptions(PairOptions):
    """Gate (in the units of results.json: 0.01 is one point of F1)"""

    tolerance: Tolerances | None = Field(
        None, description="The drop to accept, as in f1=0.02,f1_drift=0.005,ppl=0.05."
    )
    floor: Limits | None = Field(None, description="Fail under these values, as in f1=0.18.")
    ceiling: Limits | None = Field(None, description="Fail over these values, as in ppl=25.")

    def over_config(self, task: str) -> CheckOptions:
        """These options over `[check.tasks.TASK]` over `[check]`, name by name."""
        table = config.section("check")
        tasks = table.pop("tasks", {})
        if not isinstance(tasks, dict) or not all(isinstance(t, dict) for t in tasks.values()):
            raise InputError(f"{config.CONFIG_FILE}: write a task's table as [check.tasks.NAME].")
        for name in tasks:
            registry.TASKS.get(name)  # a misspelt task would silently lose its floors
        layers = [
            self.parse(table, f"{config.CONFIG_FILE}, [check]"),
            self.parse(tasks.get(task, {}), f"{config.CONFIG_FILE}, [check.tasks.{task}]"),
            self,
        ]
        merged: dict[str, Any] = {}
        for layer in layers:
            for name, value in self.given_in(layer).items():
                merged[name] = merged.get(name, {}) | value if isinstance(value, dict) else value
        return self.parse(merged)
