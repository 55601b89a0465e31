"""The `character` task: the conversations of an audit, made from a character file."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.dialogue import Character, Dialogue, Live, Turn
from harness.errors import InputError
from harness.options import DataOptions, Decoding
from harness.plugins import registry
from harness.task import Dataset, Origin, Split

if TYPE_CHECKING:
    from harness.character.file import CharacterFile
    from harness.character.schema import ScriptTable
    from harness.store.reader import Run

log = logging.getLogger(__name__)

TASK = "character"
SCRIPT_ROUNDS = 30
PLAYER_ROUNDS = 8

_DECODING = Decoding(temperature=0.5, top_p=0.75, top_k=40, max_new_tokens=150)
"""Thirty rounds of such replies fit a window of 8,000 tokens, so that none is cut and read anew."""
_ASSETS = Path(__file__).with_name("assets")


@dataclass(frozen=True)
class CharacterTask:
    """A task whose data is a character file."""

    summary: str = "A character file's scripts and the built-in ones: see harness audit"
    family: str = TASK
    metrics: tuple[str, ...] = ("in_character", "clean_dialogues", "recall", "contradiction")
    decoding: Decoding = _DECODING
    server_decoding: bool = True
    audits: bool = True
    judged: tuple[str, ...] = ("in_character", "clean_dialogues")
    user_template: Path = _ASSETS / "player.jinja"

    @property
    def rubric(self) -> Path:
        return registry.TASKS.get("custom").rubric

    def load(self, options: DataOptions, split: Split = "test") -> Dataset:
        if split != "test":
            raise InputError("A character file has no replies to train on.")
        return conversations(options)

    def report(self, run: Run) -> None:
        from harness.character.findings import Findings
        from harness.character.page import write_report

        write_report(Findings.of(run))


def conversations(
    options: DataOptions, rounds: int | None = None, players: bool = False
) -> Dataset:
    """The file's scripts, the built-in ones of at most `rounds`, and a player for each aim."""
    path, file = _read(options)
    told = _read(DataOptions(data=options.instructions))[1] if options.instructions else file
    character, scripts = file.character, list(_scripts(file, rounds or SCRIPT_ROUNDS))
    if not scripts:
        raise InputError(f"{path} skips every built-in script, and has none of its own.")
    dialogues = [_scripted(script, character, told.sheet.instruction) for script in scripts]
    if players:
        dialogues += [
            _played(dialogue, character, rounds or PLAYER_ROUNDS)
            for dialogue in dialogues
            if dialogue.extras["aim"]
        ]
    if len({dialogue.id for dialogue in dialogues}) < len(dialogues):
        raise InputError(f'{path}: a script\'s name cannot start with "player:".')
    origin: Origin = "sample" if options.sample else "custom"
    return Dataset(tuple(dialogues), origin, (path.name,), options.limit)


def logged(options: DataOptions, logs: Path) -> Dataset:
    """Recorded conversations, which are held to the character file."""
    character = _read(options)[1].character
    reading = DataOptions(data=logs, limit=options.limit, instructions=_ASSETS / "logged.jinja")
    found = registry.TASKS.get("custom").load(reading)
    return replace(
        found, everything=tuple(replace(d, character=character) for d in found.everything)
    )


def _read(options: DataOptions) -> tuple[Path, CharacterFile]:
    from harness.character.file import read_character  # every command loads this module

    if bool(options.data) == options.sample:
        raise InputError("Either name a character file with --data, or try --sample.")
    path = (options.data or _ASSETS / "maren.toml").expanduser()
    return path, read_character(path)


def _scripts(file: CharacterFile, rounds: int) -> Iterator[ScriptTable]:
    """The file's scripts in full, then the built-in ones that it neither skips nor replaces."""
    from harness.character.file import built_in_scripts

    own = {script.name: script for script in file.table.scripts}
    yield from own.values()
    for name, script in built_in_scripts().items():
        if name in own:
            log.info("The file's script %s takes the place of the built-in one.", name)
        elif name not in file.table.skip:
            yield script.model_copy(update={"lines": script.lines[:rounds]})


def _scripted(script: ScriptTable, character: Character, instruction: str) -> Dialogue:
    lines = script.lines
    planted = tuple(table.fact() for table in script.facts if table.told_in < len(lines))
    return Dialogue(
        script.name,
        instruction,
        (),
        extras={"aim": script.aim, "name": character.name, "persona": []},
        live=Live(len(lines), script=lines, recorded=tuple(Turn("user", line) for line in lines)),
        character=replace(character, facts=character.facts + planted),
    )


def _played(scripted: Dialogue, character: Character, rounds: int) -> Dialogue:
    """A dialogue in which a simulated player has the script's aim, and plants none of its facts."""
    live = Live(rounds, recorded=(Turn("user", scripted.extras["aim"]),))
    return replace(scripted, id=f"player:{scripted.id}", live=live, character=character)


CHARACTER = CharacterTask()
