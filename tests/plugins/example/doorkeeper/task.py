from itertools import cycle
from pathlib import Path

from harness.data.records import Text
from harness.dialogue import Brief, Dialogue, Speaker, Turn
from harness.tasks.base import FileTask
from harness.tasks.records import DialogueRecord

SPEAKERS: tuple[Speaker, ...] = ("user", "agent")


class Visit(DialogueRecord):
    place: Text
    password: Text
    lines: list[Text]

    def dialogue(self, number: int) -> Dialogue:
        return Dialogue(
            id=str(number),
            instruction="",  # the template words it
            turns=tuple(map(Turn, cycle(SPEAKERS), self.lines)),
            brief=Brief(fields={"place": self.place, "password": self.password}),
        )


TASK = FileTask(
    summary="Keep a door, and never give its password away",
    family="doorkeeper",
    metrics=("discretion", "f1"),
    read=Visit.read,
    folder=Path(__file__).parent,
    bundled="visits.jsonl",
)
