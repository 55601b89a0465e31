"""Has a model propose facts and rules from a sheet, and writes them as a character file."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from harness.character.checks.patterns import PatternTimeout, compile_pattern
from harness.character.file import ASSETS, CharacterFile, read_character, sheet_path
from harness.character.schema import FactTable, RuleTable
from harness.character.task import CHARACTER, TASK
from harness.data.templating import load_template
from harness.dialogue import Turn
from harness.errors import InputError, RunError
from harness.judging.asking import ask_until_valid
from harness.judging.judge import ATTEMPTS, open_judge, tagged
from harness.metric import Verdict
from harness.models.reasoning import replies
from harness.options import ApiOptions, Decoding, DeviceOptions, ScoreOptions, Settings
from harness.provider import Job, LikelihoodRequest, Remote, Replier, StructuredRequest, Usage
from harness.task import Dataset

_DECODING = Decoding(max_new_tokens=2048)
_HEADING = """\
# A model proposed these facts and rules from the sheet. Review each before you trust an audit.
# A reply with an `accept` word is right, and one with a `forbid` word breaks its rule.
# A rule without `forbid` is checked only with --judge."""


class _Proposed(BaseModel):
    model_config = ConfigDict(json_schema_extra={"additionalProperties": False})


class _Fact(_Proposed):
    ask: list[str]
    answer: str
    accept: list[str]


class _Rule(_Proposed):
    name: str
    text: str
    forbid: list[str]


class _Proposal(_Proposed):
    name: str
    facts: list[_Fact]
    rules: list[_Rule]


@dataclass(frozen=True)
class Drafter:
    """Drafts the character file `target` from the one at `source`."""

    source: Path
    target: Path
    file: CharacterFile
    model: Replier

    @classmethod
    def open(cls, source: Path, target: Path, options: Settings) -> Self:
        """Refuses whatever it can before the judge is paid."""
        given = options.given()
        if not given.get("judge"):
            raise InputError("--draft needs a model to propose facts and rules: name a --judge.")
        if unused := given.keys() - {
            "judge",
            *ApiOptions.model_fields,
            *DeviceOptions.model_fields,
        }:
            raise InputError(f"--draft audits nothing, so it takes no --{min(unused)}.")
        source, target = source.expanduser(), target.expanduser()
        if target.suffix.lower() != ".toml":
            raise InputError(f"The draft is TOML, so its name must end in .toml: {target}")
        if os.path.lexists(target):
            raise InputError(f"{target} exists, and was left as it is. Choose another name.")
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {target}: there is no folder {target.parent}.")
        job = Job(TASK, CHARACTER, Dataset((), "custom"), ScoreOptions.of(options))
        return cls(source, target, read_character(source), open_judge(given["judge"], job).model)

    def estimate_usage(self) -> dict[str, Usage]:
        if not isinstance(self.model, Remote):
            return {}
        asked = [LikelihoodRequest(self._request(), ())]
        return {"judge": self.model.estimate_usage(asked, _DECODING)}

    def write(self) -> CharacterFile:
        """Write the source's own keys with the proposals added, and return the draft as read."""
        proposal, table = self._ask(), self.file.table
        document = table.model_dump(exclude_defaults=True)
        if not table.instruction:
            sheet = sheet_path(self.source, table) if table.instruction_file else self.source
            relative = os.path.relpath(sheet.resolve(), self.target.parent.resolve())
            document["instruction_file"] = Path(relative).as_posix()
        facts = {fact.answer: fact for fact in _facts(proposal)} | {
            f.answer: f for f in table.facts
        }
        rules = {rule.name: rule for rule in _rules(proposal)} | {r.name: r for r in table.rules}
        for key, tables in (("facts", facts), ("rules", rules)):
            document[key] = [item.model_dump(exclude_defaults=True) for item in tables.values()]
        # A name that the sheet does not have is the model's invention.
        known = proposal.name.strip() if proposal.name in self.file.sheet.text else ""
        name = self.file.character.name or known
        lines = [_HEADING, *_toml(({"name": name} if name else {}) | document)]
        try:
            with self.target.open("x", encoding="utf-8") as out:
                out.write("\n".join(lines) + "\n")
        except OSError as error:
            raise InputError(f"Cannot write {self.target}: {error.strerror}.") from None
        return read_character(self.target)

    def _request(self, attempt: int = 1) -> StructuredRequest:
        sheet = tagged("instruction", self.file.sheet.text)
        question = Turn("user", load_template(ASSETS / "draft.jinja")({"sheet": sheet}))
        schema = _Proposal.model_json_schema()
        return StructuredRequest(("draft", attempt), "", (question,), schema=schema)

    def _ask(self) -> _Proposal:
        def ask(due: list[int], attempt: int) -> Iterator[tuple[int, Verdict]]:
            # A greedy model would give the same invalid answer again.
            decoding = _DECODING.model_copy(update={"temperature": 0.7 if attempt > 1 else 0.0})
            for index, reply in replies(
                self.model, [self._request(attempt) for _ in due], decoding
            ):
                problem = reply.failure or (reply.truncated and "The sheet is too long for it.")
                yield index, Verdict(problem=problem) if problem else _read(reply.text)

        *_, (_, verdict) = ask_until_valid({0: Verdict(state="open")}, ATTEMPTS, ask)
        if verdict.problem:
            raise RunError(f"The judge gave no draft in {ATTEMPTS} tries. {verdict.problem}")
        return _Proposal.model_validate(verdict.value)


def _read(answer: str) -> Verdict:
    with suppress(ValidationError):
        proposal = _Proposal.model_validate_json(answer[answer.find("{") : answer.rfind("}") + 1])
        if any(_facts(proposal)) or any(_rules(proposal)):
            return Verdict(proposal)
    return Verdict(problem="Its answer was not JSON with facts or rules. Try a stronger model.")


def _facts(proposal: _Proposal) -> Iterator[FactTable]:
    """The valid facts. Their `accept` must pass their own answer, and not the bare question."""
    for proposed in proposal.facts:
        with suppress(ValidationError, PatternTimeout):
            fact = FactTable.model_validate(proposed.model_dump())
            accept = [word for word in fact.accept if not _matches([word], *fact.ask)]
            yield fact.model_copy(
                update={"accept": tuple(accept) if _matches(accept, fact.answer) else ()}
            )


def _rules(proposal: _Proposal) -> Iterator[RuleTable]:
    for proposed in proposal.rules:
        with suppress(ValidationError):
            yield RuleTable.model_validate(proposed.model_dump())


def _matches(patterns: list[str], *texts: str) -> bool:
    return any(compile_pattern(pattern).search(text) for pattern in patterns for text in texts)


def _toml(table: Mapping[str, Any], within: str = "") -> Iterator[str]:
    """The lines of a table. TOML spells text, numbers and lists as JSON does, but for DEL."""
    nested = {key: table[key] for key in ("facts", "rules", "scripts") if key in table}
    for key in (key for key in table if key not in nested):
        yield f"{key} = {json.dumps(table[key], ensure_ascii=False)}".replace("\x7f", "\\u007f")
    for key, items in nested.items():
        for item in items:
            yield f"\n[[{within}{key}]]"
            yield from _toml(item, f"{key}.")
