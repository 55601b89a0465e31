"""PersonaChat, in ConvAI2's text format: small talk under a persona of a few sentences."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.character.checks.statements import sheet_facts
from harness.data.files import clean_text, read_text, split_lines
from harness.data.records import blame
from harness.dialogue import Brief, Character, Dialogue, Turn
from harness.provider import Decoding

from .base import OF_CHARACTER, FileTask
from .corpora import CONVAI2

PERSONA = "your persona:"
SILENCE = "__SILENCE__"


@dataclass
class _Episode:
    """A dialogue while its lines are being read."""

    line: int
    persona: list[str] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    candidates: list[tuple[str, ...]] = field(default_factory=list)

    def add(self, text: str) -> None:
        if text.startswith(PERSONA) and "\t" not in text.rstrip():
            self.persona.append(clean_text(text.removeprefix(PERSONA)))
            return
        cells = text.rstrip("\t").split("\t")
        if len(cells) not in (2, 4):
            raise ValueError("expected a persona sentence, or a query, a tab and a reply")
        query, reply = clean_text(cells[0]), clean_text(cells[1])
        candidates = tuple(map(clean_text, cells[3].split("|"))) if len(cells) == 4 else ()
        if candidates and candidates[-1] != reply:
            raise ValueError("the last candidate is not the reference reply")
        self.turns += [Turn("user", "" if query == SILENCE else query), Turn("agent", reply)]
        self.candidates.append(candidates)

    def dialogue(self, number: int) -> Dialogue:
        brief = Brief(persona=tuple(self.persona), fields={"persona": self.persona})
        character = Character(facts=sheet_facts("\n".join(self.persona)))
        turns, candidates = tuple(self.turns), tuple(self.candidates)
        return Dialogue(str(number), "", turns, brief, candidates, character=character)


def read(path: Path) -> Iterator[tuple[int, Dialogue]]:
    """Each dialogue with its first line. The format has no ids, so they are numbered from 1."""
    episodes: list[_Episode] = []
    previous = 0
    for line, content in enumerate(split_lines(read_text(path), path), start=1):
        if not content.strip():
            continue
        with blame(path, line):
            label, _, text = content.lstrip().partition(" ")
            if label == "1":
                episodes.append(_Episode(line))
            elif label != str(previous + 1):
                raise ValueError(f"expected the line to start with 1 or {previous + 1}")
            previous = int(label)
            episodes[-1].add(text)
    return ((each.line, each.dialogue(n)) for n, each in enumerate(episodes, start=1))


def _task(summary: str, personas: str) -> FileTask:
    validation = (f"valid_self_{personas}.txt",)
    return FileTask(
        summary=summary,
        family="personachat",
        metrics=("hits@1", "ppl", "f1", "c_score", *OF_CHARACTER),
        decoding=Decoding(max_new_tokens=50),
        read=read,
        sample=f"personachat_{personas}.txt",
        corpus=CONVAI2,
        # No test file is public, so evaluation uses the validation file.
        splits={"train": (f"train_self_{personas}.txt",), "valid": validation, "test": validation},
    )


ORIGINAL = _task("PersonaChat (ConvAI2), with the original personas", "original")
REVISED = _task("PersonaChat, with reworded personas", "revised")
