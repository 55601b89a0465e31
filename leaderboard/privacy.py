"""Keeps private text off a board. A board is made to be published, so it says less by default."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.data.files import read_text
from harness.dialogue import Rule
from harness.plugins import registry
from harness.service.redaction import redact_setting
from harness.store.reader import DIALOGUES, Run
from harness.store.results import MetricResult

DEFAULT_TRANSCRIPTS = 100

_PUBLIC_ORIGINS = ("official", "unverified", "sample")
_OWN_WORDING = {"instructions", "user_instructions"}


def is_public(run: Run) -> bool:
    """Tell whether a run's dialogues are a published set's, with the task's own instructions."""
    return run.results.origin in _PUBLIC_ORIGINS and not _OWN_WORDING & run.manifest.options.keys()


def dialogues_to_show(runs: list[Run], asked: int | None) -> int:
    """Return how many dialogues these runs' table may quote. `asked` is `--transcripts`."""
    if asked is not None:
        return asked
    return DEFAULT_TRANSCRIPTS if all(map(is_public, runs)) else 0


@dataclass(frozen=True)
class Private:
    """Takes the words of a run's own data out of its results, such as domains and rules' names."""

    run: Run

    @cached_property
    def rules(self) -> dict[str, Rule]:
        """The rules that the user wrote, by name."""
        if self.run.results.origin in _PUBLIC_ORIGINS:
            return {}
        return {rule.name: rule for d in self.run.dialogues for rule in d.character.rules}

    def result(self, metric: str, result: MetricResult) -> MetricResult:
        if self.run.results.origin in _PUBLIC_ORIGINS:
            return result
        labels = result.parts.keys() - registry.METRICS.get(metric).parts.keys()
        data = read_text(self.run.path / DIALOGUES).casefold() if labels else ""
        own = {n for n in labels if f":{json.dumps(n, ensure_ascii=False)}".casefold() in data}
        parts = {name: part for name, part in result.parts.items() if name not in own}
        return result.model_copy(update={"parts": parts, "notes": [*map(self.note, result.notes)]})

    def note(self, note: str) -> str:
        patterns = (p for rule in self.rules.values() for p in rule.forbid if p.startswith("/"))
        for name in sorted([*self.rules, *patterns], key=len, reverse=True):
            note = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "[rule]", note)
        return note


def redacted[T](value: T, name: str = "") -> T:
    """Remove addresses and private paths from a setting, or from lists and tables of them."""
    found: Any = value
    if isinstance(value, dict):
        found = {redacted(key): redacted(item, key) for key, item in value.items()}
    elif isinstance(value, list):
        found = [redacted(item, name) for item in value]
    elif isinstance(value, str):
        found = redact_setting(value, name)
    return found  # type: ignore[no-any-return]
