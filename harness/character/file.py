"""Reads a character file: TOML, a plain sheet, or a Character Card."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PureWindowsPath

from pydantic import ValidationError

from harness.character.cards import Sheet, read_card
from harness.character.schema import BUILT_IN_RULES, CharacterTable, ScriptTable
from harness.data.config import read_toml
from harness.data.files import clean_text, read_text
from harness.dialogue import Character
from harness.errors import InputError, explain, unknown

ASSETS = Path(__file__).with_name("assets")

_NOT_PROSE = re.compile(
    r'(?P<toml>^[ \t]*(?:\[\[(?:facts|rules|scripts)\]\]|instruction(?:_file)? *= *["\']))'
    r'|(?P<json>"spec" *: *"chara_card)',
    re.MULTILINE,
)
"""Read as a sheet, such a file would be told to the bot whole, and none of its rules checked."""


@dataclass(frozen=True)
class CharacterFile:
    """A character file of any kind. A sheet or a card has an empty `table`."""

    sheet: Sheet
    table: CharacterTable

    @property
    def character(self) -> Character:
        """The standard that the bot is held to."""
        return Character(
            name=self.table.name or self.sheet.name,
            sheet=self.sheet.text,
            facts=tuple(table.fact() for table in self.table.facts),
            rules=tuple(table.rule() for table in self.table.rules),
            skip=tuple(name for name in self.table.skip if name in BUILT_IN_RULES),
        )


def read_character(path: Path) -> CharacterFile:
    """The character in a file, whose kind its suffix tells."""
    if path.suffix.lower() != ".toml":
        return CharacterFile(_read_sheet(path), CharacterTable())
    table = _read_table(path)
    built_in = [*BUILT_IN_RULES, *built_in_scripts()]
    if wrong := next((name for name in table.skip if name not in built_in), None):
        raise InputError(f"{path}: skip: {unknown('built-in rule or script', wrong, built_in)}")
    if bool(table.instruction) == bool(table.instruction_file):
        raise InputError(f"{path}: give the sheet as either instruction or instruction_file.")
    if table.instruction:
        return CharacterFile(Sheet("", table.instruction, table.instruction), table)
    return CharacterFile(_read_sheet(sheet_path(path, table)), table)


def sheet_path(path: Path, table: CharacterTable) -> Path:
    """Where the `instruction_file` of the character file at `path` is, on any system."""
    return path.parent / Path(PureWindowsPath(table.instruction_file).as_posix()).expanduser()


@cache
def built_in_scripts() -> dict[str, ScriptTable]:
    return {script.name: script for script in _read_table(ASSETS / "scripts.toml").scripts}


def _read_table(path: Path) -> CharacterTable:
    try:
        return CharacterTable.model_validate(read_toml(path))
    except ValidationError as error:
        problem = re.sub(r"^[\w.]+(?=: )", _counted_from_one, explain(error))
        raise InputError(f"{path}: {problem.removesuffix('.')}.") from None


def _counted_from_one(place: re.Match[str]) -> str:
    """A place such as `rules.0.forbid.1` as its author counts: `rules #1, forbid #2`."""
    numbered = re.sub(r"\.(\d+)", lambda index: f" #{int(index[1]) + 1}", place[0])
    return numbered.replace(".", ", ")


def _read_sheet(path: Path) -> Sheet:
    if path.suffix.lower() in (".json", ".png"):
        return read_card(path)
    if path.suffix.lower() in (".jsonl", ".csv", ".tsv"):
        raise InputError(f"{path} is not a character's sheet. Name conversations with --logs.")
    try:
        text = clean_text(read_text(path))
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from None
    if not text:
        raise InputError(f"{path} is empty.")
    if found := _NOT_PROSE.search(text):
        raise InputError(
            f"{path} is not a plain sheet. To use it as the character file, give it a name that "
            f"ends in .{found.lastgroup}."
        )
    return Sheet("", text, text)
