"""Asks the writer until each dialogue has an acceptable sentence, or has had its tries."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from harness.classifier import Classifier, Passage
from harness.dialogue import Dialogue
from harness.models.reasoning import replies, separate
from harness.provider import Decoding, Replier, Usage
from harness.util.record import Record

from .journal import Journal
from .styles import Edit, Reason, Style, examples
from .text import finished_lines, sentences, words

TRIES = 5
COUNTERFACTUAL = "counterfactual"
_SAME = 0.75
"""A sentence with this share of an example's words, in their order, is a copy of it."""


class WriterAnswer(Record):
    text: str
    failed: bool = False
    cut_short: bool = False
    usage: Usage | None = None


@dataclass
class WritingOutcome:
    edits: dict[str, Edit] = field(default_factory=dict)
    """By dialogue."""
    rejections: Counter[Reason] = field(default_factory=Counter)
    answers: list[WriterAnswer] = field(default_factory=list)


@dataclass(frozen=True)
class Workshop:
    writer: Replier
    style: Style
    decoding: Decoding
    detector: Classifier
    journal: Journal

    def without_counterfactuals(self, dialogues: Sequence[Dialogue]) -> list[Dialogue]:
        """Only what the persona's speaker says counts."""
        said = [[s for r in d.rounds() for s in sentences(r.reference or "")] for d in dialogues]
        found = self._detect("Screening", said)
        return [dialogue for dialogue, has in zip(dialogues, found, strict=True) if not has]

    def write(self, dialogues: Sequence[Dialogue]) -> WritingOutcome:
        """Answers are judged in the data's order, so the order of their arrival does not matter."""
        outcome = WritingOutcome()
        taken: set[tuple[str, ...]] = set()
        for attempt in range(1, TRIES + 1):
            todo = [dialogue for dialogue in dialogues if dialogue.id not in outcome.edits]
            answers = self._ask(todo, attempt)
            outcome.answers += answers
            read = [self._read(d, answer) for d, answer in zip(todo, answers, strict=True)]
            outcome.rejections.update(found for found in read if isinstance(found, Reason))
            edits = {d.id: e for d, e in zip(todo, read, strict=True) if isinstance(e, Edit)}
            verdicts = self._detect("Checking", [[edit.sentence] for edit in edits.values()])
            for (id_, edit), is_counterfactual in zip(edits.items(), verdicts, strict=True):
                if not is_counterfactual:
                    outcome.rejections[Reason.FACTUAL] += 1
                elif words(edit.sentence) in taken:
                    outcome.rejections[Reason.REPEATED] += 1
                else:
                    taken.add(words(edit.sentence))
                    outcome.edits[id_] = edit
        return outcome

    def _ask(self, dialogues: Sequence[Dialogue], attempt: int) -> list[WriterAnswer]:
        def work(todo: list[int]) -> Iterator[tuple[int, Any]]:
            requests = [self.style.request(dialogues[index], attempt) for index in todo]
            for place, reply in replies(self.writer, requests, self.decoding):
                failed = bool(reply.failure or reply.refused)
                answer = {"text": reply.text, "failed": failed, "cut_short": reply.cut_short}
                if reply.reasoning:
                    answer["reasoning"] = reply.reasoning
                yield place, answer | {"usage": reply.usage and reply.usage.model_dump()}

        keys = [f"dialogue {dialogue.id}, try {attempt}" for dialogue in dialogues]
        stored = self.journal.complete(f"Try {attempt} of {TRIES}", keys, work)
        return [WriterAnswer.model_validate(answer) for answer in stored]

    def _read(self, dialogue: Dialogue, answer: WriterAnswer) -> Edit | Reason:
        text = separate(answer.text).reply  # a stored answer may still hold reasoning
        text = "".join(finished_lines(text)) if answer.cut_short else text
        turns = [turn.text for turn in dialogue.turns]
        found = Reason.NO_ANSWER if answer.failed else self.style.read(turns, text)
        if isinstance(found, Reason):
            return Reason.CUT_SHORT if answer.cut_short else found
        return Reason.COPIED if _is_copy(found.sentence) else found

    def _detect(self, label: str, groups: Sequence[Sequence[str]]) -> list[bool]:
        """Whether each group has a counterfactual sentence."""
        passages = [[Passage((sentence,)) for sentence in group] for group in groups]
        found = self.journal.classify(label, self.detector, passages)
        return [COUNTERFACTUAL in labels for labels in found]


def _is_copy(sentence: str) -> bool:
    for example in examples():
        original = words(example.sentence)
        blocks = SequenceMatcher(None, original, words(sentence)).get_matching_blocks()
        if sum(block.size for block in blocks) >= _SAME * len(original):
            return True
    return False
