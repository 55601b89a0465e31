"""Asks the writer until each dialogue has an acceptable sentence, or has had its tries."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from pydantic import RootModel

from harness.classifier import Classifier, Passage, likeliest
from harness.dialogue import Dialogue
from harness.hashing import fingerprint
from harness.judging.asking import ask_until_valid
from harness.metric.verdict import Verdict
from harness.models.reasoning import replies, separate
from harness.provider import Decoding, Replier, Usage
from harness.store.journal import Journal, ask_for_missing
from harness.util.progress import Progress
from harness.util.record import Record

from .styles import Edit, Reason, Style, examples
from .text import finished_lines, sentences, words

TRIES = 5
COUNTERFACTUAL = "counterfactual"
_CHUNK = 128
_SAME = 0.75
"""A sentence with this share of an example's words, in their order, is a copy of it."""


class WriterAnswer(Record):
    text: str
    failed: bool = False
    cut_short: bool = False
    usage: Usage | None = None


class _Line(RootModel[dict[str, Any]]):
    """A line of the journal: one answer or list of labels, under its key."""


@dataclass
class Augmenter:
    """Writes and checks the new sentences. Its journal keeps every answer and label."""

    writer: Replier
    style: Style
    decoding: Decoding
    detector: Classifier
    file: Path
    progress: Progress
    edits: dict[str, Edit] = field(default_factory=dict)
    """Those that were accepted, by dialogue."""
    answers: list[WriterAnswer] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._journal = Journal(self.file, _Line, lambda line: next(iter(line.root), None))

    def without_counterfactuals(self, dialogues: Sequence[Dialogue]) -> list[Dialogue]:
        """The dialogues in which the persona's speaker says no counterfactual sentence."""
        said = [[s for r in d.rounds() for s in sentences(r.reference or "")] for d in dialogues]
        found = self._detect("Screening", said)
        return [dialogue for dialogue, has in zip(dialogues, found, strict=True) if not has]

    def write(self, dialogues: Sequence[Dialogue]) -> Counter[str]:
        """Fill in `edits`, and return how often tries were rejected for each reason."""
        by_id = {dialogue.id: dialogue for dialogue in dialogues}
        tries = ask_until_valid(
            dict.fromkeys(by_id, Verdict(state="open")),
            TRIES,
            lambda due, attempt: self._try([by_id[id_] for id_ in due], attempt),
        )
        return Counter(str(verdict.problem) for _, verdict in tries if verdict.problem)

    def classify(
        self, label: str, classifier: Classifier, groups: Sequence[Sequence[Passage]]
    ) -> list[list[str | None]]:
        """Each passage's likeliest label, or None if it is too long for the classifier."""

        def predict(todo: list[Sequence[Passage]]) -> Iterator[tuple[int, Any]]:
            for start in range(0, len(todo), _CHUNK):
                chunk = todo[start : start + _CHUNK]
                found = iter(classifier.predict([passage for g in chunk for passage in g]))
                for place, group in enumerate(chunk, start):
                    yield place, [likeliest(p) if (p := next(found)) else None for _ in group]

        keys = [f"labels {fingerprint([classifier.signature, group])}" for group in groups]
        return self._results(label, keys, groups, predict)

    def _try(self, dialogues: Sequence[Dialogue], attempt: int) -> Iterator[tuple[str, Verdict]]:
        # Answers are checked in the data's order, so the order of their arrival does not matter.
        edits = {}
        for dialogue, answer in zip(dialogues, self._ask(dialogues, attempt), strict=True):
            self.answers.append(answer)
            if isinstance(found := self._read(dialogue, answer), Edit):
                edits[dialogue.id] = found
            else:
                yield dialogue.id, Verdict(problem=found)
        detected = self._detect("Checking", [[edit.sentence] for edit in edits.values()])
        taken = {words(edit.sentence) for edit in self.edits.values()}
        for (id_, edit), is_counterfactual in zip(edits.items(), detected, strict=True):
            if not is_counterfactual:
                yield id_, Verdict(problem=Reason.FACTUAL)
            elif words(edit.sentence) in taken:
                yield id_, Verdict(problem=Reason.REPEATED)
            else:
                taken.add(words(edit.sentence))
                self.edits[id_] = edit
                yield id_, Verdict(edit.sentence)

    def _ask(self, dialogues: Sequence[Dialogue], attempt: int) -> list[WriterAnswer]:
        def ask(todo: list[Dialogue]) -> Iterator[tuple[int, Any]]:
            requests = [self.style.request(dialogue, attempt) for dialogue in todo]
            for place, reply in replies(self.writer, requests, self.decoding):
                failed = bool(reply.failure or reply.refused)
                answer = {"text": reply.text, "failed": failed, "cut_short": reply.cut_short}
                if reply.reasoning:
                    answer["reasoning"] = reply.reasoning
                yield place, answer | {"usage": reply.usage and reply.usage.model_dump()}

        keys = [f"dialogue {dialogue.id}, try {attempt}" for dialogue in dialogues]
        stored = self._results(f"Try {attempt} of {TRIES}", keys, dialogues, ask)
        return [WriterAnswer.model_validate(answer) for answer in stored]

    def _results(
        self,
        label: str,
        keys: Sequence[str],
        inputs: Sequence[Any],
        work: Callable[[list[Any]], Iterator[tuple[int, Any]]],
    ) -> list[Any]:
        """Each input's result: from the journal if it has the input's key, else from `work`."""
        by_key, stored = dict(zip(keys, inputs, strict=True)), self._journal.latest
        for key, result in ask_for_missing(
            label,
            by_key,
            lambda key: key not in stored,
            lambda todo: work([by_key[key] for key in todo]),
            self.progress,
        ):
            self._journal.append(_Line({key: result}))
        return [stored[key].root[key] for key in keys]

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
        found = self.classify(label, self.detector, passages)
        return [COUNTERFACTUAL in labels for labels in found]


def _is_copy(sentence: str) -> bool:
    for example in examples():
        original = words(example.sentence)
        blocks = SequenceMatcher(None, original, words(sentence)).get_matching_blocks()
        if sum(block.size for block in blocks) >= _SAME * len(original):
            return True
    return False
