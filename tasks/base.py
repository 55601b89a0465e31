"""What tasks that read files have in common: finding files, wording instructions, and splits."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from harness.classifier import Contrast
from harness.data.corpus import Corpus
from harness.data.files import MAX_TURNS
from harness.dialogue import Dialogue, two_sided
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.options import DataOptions, Settings
from harness.provider import Decoding
from harness.task import Dataset, Origin, Split

from .contrasts import PERSONA_CONTRAST
from .instructing import KnowledgeOptions, instruct

log = logging.getLogger(__name__)

HERE = Path(__file__).parent
SAMPLING = Decoding(temperature=0.5, top_p=0.75, top_k=40, max_new_tokens=100)
OF_CHARACTER = ("consistency", "in_character", "contradiction", "recall")
"""The default metrics of every built-in task that say whether the agent stays in character."""
VALIDATION_SHARE = 0.1

Reader = Callable[[Path], Iterator[tuple[int, Dialogue]]]
"""Gives each dialogue with its first line. Its instruction is empty unless the file brings one."""


@dataclass(frozen=True, kw_only=True)
class FileTask:
    """A task whose dialogues come from files, through `read`."""

    summary: str
    family: str
    metrics: tuple[str, ...]
    read: Reader
    decoding: Decoding = SAMPLING
    contrast: Contrast = PERSONA_CONTRAST
    folder: Path = HERE
    """Holds `instructions/FAMILY.jinja`, `rubrics/FAMILY.jinja`, `samples/` and `bundled`."""
    sample: str | None = None
    bundled: str | None = None
    """The file of test dialogues, for a task that brings them along and has no `corpus`."""
    corpus: Corpus | None = None
    splits: Mapping[Split, tuple[str, ...]] | None = None
    options: type[Settings] | None = None
    """The task's own options, which every command that loads a task then takes."""
    secret_fields: tuple[str, ...] = ()
    """Fields of the brief that a simulated user is never told."""

    @property
    def rubric(self) -> Path:
        return self.folder / "rubrics" / f"{self.family}.jinja"

    @property
    def user_template(self) -> Path | None:
        path = self.folder / "instructions" / f"{self.family}_user.jinja"
        return path if path.exists() else None

    def load(self, options: DataOptions, split: Split = "test") -> Dataset:
        data = options.data and options.data.expanduser()
        paths = self._locate(data, options.sample, split)
        records = [list(self.read(path)) for path in paths]
        per_file = [list(_usable(file, path)) for file, path in zip(records, paths, strict=True)]
        dialogues = _with_unique_ids([dialogue for file in per_file for dialogue in file])
        skipped = sum(map(len, records)) - len(dialogues)
        if split != "test":  # a script has no replies to learn from
            dialogues = [replace(d, turns=two_sided(d.turns)) for d in dialogues if not d.live]
        if split != "test" and (options.sample or paths == [data]):
            dialogues = _hold_out(dialogues, split)
        template = options.instructions or self.folder / "instructions" / f"{self.family}.jinja"
        if KnowledgeOptions.of(options).knowledge and "knowledge" not in dialogues[0].brief.fields:
            raise InputError(f"--knowledge does not apply: {self.family} data has none.")
        return Dataset(
            everything=tuple(instruct(dialogues, template.expanduser(), options)),
            origin="sample" if options.sample else self._origin(split, paths, per_file),
            files=tuple(path.name for path in paths),
            limit=options.limit,
            skipped=skipped,
        )

    def _locate(self, data: Path | None, sample: bool, split: Split) -> list[Path]:
        if sample and data:
            raise InputError("--sample and --data each name the data. Pass only one.")
        if sample:
            if not self.sample:
                raise InputError(f"{self.family} has no sample. For a short trial, use --limit.")
            return [self.folder / "samples" / self.sample]
        if data and data.is_file():
            return [data]
        if self.corpus and self.splits:
            return self.corpus.locate(self.splits[split], data)
        if self.bundled and split == "test" and not data:
            return [self.folder / self.bundled]
        problem = f"{data} is not a file. " if data else ""
        hint = ", or try --sample" if self.sample else ""
        raise InputError(f"{problem}Name a file of dialogues with --data{hint}.")

    def _origin(self, split: Split, paths: list[Path], per_file: list[list[Dialogue]]) -> Origin:
        if not (self.corpus and self.splits):
            return "official" if paths == [self.folder / (self.bundled or "")] else "custom"
        if len(paths) != len(self.splits[split]):
            return "unofficial"
        origins = {
            self.corpus.origin(name, path, len(file), sum(1 for d in file for _ in d.rounds()))
            for name, path, file in zip(self.splits[split], paths, per_file, strict=True)
        }
        weakest_first: tuple[Origin, ...] = ("unofficial", "unverified", "official")
        return next(origin for origin in weakest_first if origin in origins)


def _usable(records: list[tuple[int, Dialogue]], path: Path) -> Iterator[Dialogue]:
    """The dialogues in which the agent has a turn."""
    empty = True
    for line, dialogue in records:
        if len(dialogue.recorded) > MAX_TURNS:
            raise InputError(f"{path}, line {line}: over the limit of {MAX_TURNS:,} turns.")
        if next(dialogue.rounds(), None):
            empty = False
            yield dialogue
        else:
            log.warning("%s, line %d: left out, because the agent never speaks.", path, line)
    if empty:
        raise InputError(f"{path} holds no dialogues with a turn for the agent.")


def _with_unique_ids(dialogues: list[Dialogue]) -> list[Dialogue]:
    """Samples are stored by id, so a repeated id becomes `id#2`, `id#3` and so on."""
    taken, copies, renamed = {dialogue.id for dialogue in dialogues}, dict[str, int](), []
    for index, dialogue in enumerate(dialogues):
        copies[dialogue.id] = copies.get(dialogue.id, 0) + 1
        if copies[dialogue.id] > 1:
            while (new := f"{dialogue.id}#{copies[dialogue.id]}") in taken:
                copies[dialogue.id] += 1
            dialogues[index] = replace(dialogue, id=new)
            renamed.append(new)
    if renamed:
        log.warning("%d repeated dialogue ids got a suffix, as in %r.", len(renamed), renamed[0])
    return dialogues


def _hold_out(dialogues: list[Dialogue], split: Split) -> list[Dialogue]:
    """Split a single file for training. A hash of the ids decides, so the split never changes."""
    if len(dialogues) < 2:
        raise InputError("Training needs at least two dialogues: one is held out for validation.")
    shuffled = sorted((dialogue.id for dialogue in dialogues), key=fingerprint)
    held = set(shuffled[: max(1, round(VALIDATION_SHARE * len(dialogues)))])
    return [dialogue for dialogue in dialogues if (dialogue.id in held) == (split == "valid")]
