"""The question that a judge is asked, with the dialogue's text set apart from it in tags."""

import re
from collections.abc import Iterable
from pathlib import Path

from harness.data.templating import load_template, wording
from harness.dialogue import Round, Turn
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.task import Dataset

HISTORY = 4
"""How many utterances before the reply a judge is shown."""

_TAG = re.compile(r"<(?=\s*/?\s*(?:reply|history|user|agent|instruction)\b)", re.IGNORECASE)


class Rubric:
    def __init__(self, path: Path, dataset: Dataset) -> None:
        """Fills the template in for each dialogue, so that a fault shows before any work."""
        self._render = load_template(path, dataset.extra_fields)
        self.hash = fingerprint(wording(path, dataset.everything))[:8]
        for dialogue in dataset.dialogues:
            if self.hash not in self.question(next(dialogue.rounds()), self.hash):
                raise InputError(f"{path} never shows the judge the reply. Add {{{{ reply }}}}.")

    def question(self, round_: Round, reply: str) -> str:
        dialogue = round_.dialogue
        return self._render(
            dialogue.fields
            | {
                "instruction": dialogue.instruction and tagged("instruction", dialogue.instruction),
                "history": tagged_turns(round_.history[-HISTORY:]),
                "reply": tagged("reply", reply),
            }
        )


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{_inert(text)}\n</{tag}>"


def tagged_turns(turns: Iterable[Turn]) -> str:
    lines = (f"<{who}>{_inert(text)}</{who}>" for who, text in turns)
    return "\n".join(["<history>", *lines, "</history>"])


def _inert(text: str) -> str:
    """Text that can neither close its tag nor open another of ours, and is otherwise unchanged."""
    return _TAG.sub("&lt;", text)
