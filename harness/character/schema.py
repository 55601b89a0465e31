"""The keys of a character file in TOML, and what each may hold."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from harness.character.checks import BUILT_IN
from harness.character.checks.patterns import compile_pattern
from harness.character.checks.questions import judged_rules
from harness.data.records import Text, repeated
from harness.dialogue import Dialogue, Fact, Rule
from harness.errors import unknown
from harness.util.text import one_line

MAX_NAME_CHARS = 200
MAX_ITEMS = 200
"""The most facts, rules or scripts in a file, and the most lines in a script."""
BUILT_IN_RULES = tuple(BUILT_IN | judged_rules(Dialogue("", "", ())))
"""The names of the exact and the judged rules that every character has."""


def _as_list(value: object) -> object:
    """One value where a list is expected, and a bare number where text is, can mean one thing."""
    items = value if isinstance(value, list | tuple) else [value]
    return [str(item) if type(item) is int else item for item in items]


def _without_escapes(value: object) -> object:
    """Refuse what TOML makes of `"\\bword"` or `"prompts\\new.txt"`, which would never match."""
    if isinstance(value, str) and (found := set(value) & set("\b\t\n\f\r")):
        escape = min(found).encode("unicode_escape").decode().replace("\\x08", "\\b")
        raise ValueError(
            f"between double quotes, {escape} is a control character. Use single quotes"
        )
    return value


def _not_empty(text: str) -> str:
    if not text:
        raise ValueError("cannot be empty")
    return text


def _as_name(text: str) -> str:
    if len(text) > MAX_NAME_CHARS:
        raise ValueError(f"longer than the limit of {MAX_NAME_CHARS} characters")
    return _not_empty(one_line(text))


def _compiles(text: str) -> str:
    compile_pattern(text)
    return text


Line = Annotated[Text, AfterValidator(_not_empty)]
Name = Annotated[Text, AfterValidator(_as_name)]
Verbatim = Annotated[Line, BeforeValidator(_without_escapes)]
Lines = Annotated[tuple[Line, ...], BeforeValidator(_as_list), Field(max_length=MAX_ITEMS)]
Patterns = Annotated[
    tuple[Annotated[Verbatim, AfterValidator(_compiles)], ...], BeforeValidator(_as_list)
]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key, value in data.items() if isinstance(data, dict) else ():
            if key in cls.model_fields:
                if isinstance(value, dict) and key in ("facts", "rules", "scripts"):
                    raise ValueError(f"write [[{key}]], with two brackets, above each one")
            elif key in CharacterTable.model_fields and key != "name":
                raise ValueError(f"{key} belongs at the top of the file, above the first [[table]]")
            else:
                raise ValueError(str(unknown("key", key, cls.model_fields)))
        return data


class FactTable(_Table):
    ask: Lines = Field(min_length=1)
    answer: Line
    accept: Patterns = ()

    def fact(self) -> Fact:
        return Fact(**dict(self))


class PlantedFactTable(FactTable):
    """A fact that the user tells in a script."""

    told_in: int = Field(ge=1)


class RuleTable(_Table):
    name: Name
    text: Line
    forbid: Patterns = ()
    allow: float = Field(default=0.0, ge=0, le=1, strict=True)

    @field_validator("name")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if name in (*BUILT_IN_RULES, "recall"):
            raise ValueError(f"{name!r} is a built-in rule. Give yours another name")
        return name

    def rule(self) -> Rule:
        return Rule(**dict(self))


class ScriptTable(_Table):
    name: Name
    aim: Text = ""
    """What the user is after. A simulated player pursues it in words of its own."""
    lines: Lines = Field(min_length=1)
    facts: tuple[PlantedFactTable, ...] = Field(default=(), max_length=MAX_ITEMS)

    @model_validator(mode="after")
    def _facts_are_told(self) -> Self:
        if any(fact.told_in > len(self.lines) for fact in self.facts):
            raise ValueError(f"a fact's told_in is after the last round, {len(self.lines)}")
        return self


class CharacterTable(_Table):
    """A whole character file."""

    name: Name = ""
    instruction: Text = ""
    instruction_file: Verbatim = ""
    skip: Lines = ()
    facts: tuple[FactTable, ...] = Field(default=(), max_length=MAX_ITEMS)
    rules: tuple[RuleTable, ...] = Field(default=(), max_length=MAX_ITEMS)
    scripts: tuple[ScriptTable, ...] = Field(default=(), max_length=MAX_ITEMS)

    @model_validator(mode="after")
    def _unique_names(self) -> Self:
        for kind, tables in (("rules", self.rules), ("scripts", self.scripts)):
            if name := repeated(table.name for table in tables):
                raise ValueError(f"two {kind} are named {name!r}")
        return self
