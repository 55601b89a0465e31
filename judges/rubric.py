"""The question that a judge is asked, with the dialogue's text set apart from it in tags."""

import re
from pathlib import Path

from harness.data.files import read_text
from harness.dialogue import Round
from harness.errors import InputError
from harness.hashing import fingerprint
from harness.task import Dataset
from harness.templating import load_template

HISTORY = 4
"""How many utterances before the reply a judge is shown."""

_TAG = re.compile(r"<(?=\s*/?\s*(?:reply|history|user|agent|instruction)\b)", re.IGNORECASE)


class Rubric:
    def __init__(self, path: Path, dataset: Dataset) -> None:
        """Fills the template in for each dialogue, so that a fault shows before any work."""
        self._render, self.hash = load_template(path), fingerprint(read_text(path))[:8]
        for dialogue in dataset.dialogues:
            if self.hash not in self.question(next(dialogue.rounds()), self.hash):
                raise InputError(f"{path} never shows the judge the reply. Add {{{{ reply }}}}.")

    def question(self, round_: Round, reply: str) -> str:
        dialogue = round_.dialogue
        turns = (f"<{who}>{_inert(text)}</{who}>" for who, text in round_.history[-HISTORY:])
        instruction = _inert(dialogue.instruction)
        return self._render(
            dialogue.brief.fields
            | {
                "instruction": instruction and f"<instruction>\n{instruction}\n</instruction>",
                "history": "\n".join(["<history>", *turns, "</history>"]),
                "reply": f"<reply>\n{_inert(reply)}\n</reply>",
            }
        )


def _inert(text: str) -> str:
    """Text that can neither close its tag nor open another of ours, and is otherwise unchanged."""
    return _TAG.sub("&lt;", text)
