"""TopDial: the model leads a user, step by step, to a target that it recommends."""

from typing import Any

from pydantic import Field

from harness.character.checks.words import content_words
from harness.data.records import Text
from harness.dialogue import Brief, Character, Dialogue, Fact, Target, Turn

from .base import OF_CHARACTER, FileTask
from .contrasts import TOPDIAL_CONTRAST
from .corpora import TOPDIAL
from .instructing import KnowledgeOptions
from .records import DialogueRecord, Fields

DOMAINS = ("movie", "music", "food", "poi")
_QUESTIONS = {"Name": "What is my name?", "Residence": "Where do I live?"}


class Utterance(Fields):
    system: Text | None = None
    user: Text | None = None

    def turn(self) -> Turn:
        if self.system is not None and self.user is None:
            return Turn("agent", self.system)
        if self.user is not None and self.system is None:
            return Turn("user", self.user)
        raise ValueError("each utterance needs either a `system` or a `user` text")


class TopDialRecord(DialogueRecord):
    id: Text
    user_profile: dict[str, Any]
    user_personality: dict[str, Any] = Field(default_factory=dict)
    knowledge: list[list[Text]] = Field(default_factory=list)
    target: tuple[Text, Text]
    conversation: list[Utterance]
    instruction: Text = ""

    def dialogue(self, number: int) -> Dialogue:
        act, topic = self.target
        domain = next((name for name in DOMAINS if name in act.lower().split()), None)
        if domain is None:
            raise ValueError(f"the act {act!r} names none of the domains {', '.join(DOMAINS)}")
        if not topic:
            raise ValueError("the target's topic is empty")
        target = Target(act, topic, domain)
        fields = {
            "user_name": self.user_profile.get("Name") or "the user",
            "profile": self.user_profile,
            "personality": self.user_personality,
            "knowledge": self.knowledge,
            "target": target._asdict(),
        }
        turns = tuple(utterance.turn() for utterance in self.conversation)
        brief = Brief(target=target, fields=fields)
        return Dialogue(self.id, self.instruction, turns, brief, character=self._character())

    def _character(self) -> Character:
        """The agent has no persona. What it should know is the user's profile."""
        known = {key: str(self.user_profile.get(key) or "") for key in _QUESTIONS}
        facts = (
            Fact((_QUESTIONS[key],), f"The user's {key.lower()} is {value}.", accept)
            for key, value in known.items()
            if (accept := tuple(content_words(value)))
        )
        return Character(facts=tuple(facts), partner=known["Name"])


def _task(summary: str, *test_files: str) -> FileTask:
    return FileTask(
        summary=summary,
        family="topdial",
        metrics=("word_f1", "bleu1", "bleu2", "succ", "succ_exact", *OF_CHARACTER),
        read=TopDialRecord.read,
        sample="topdial.jsonl",
        contrast=TOPDIAL_CONTRAST,
        options=KnowledgeOptions,
        secret_fields=("knowledge",),
        corpus=TOPDIAL,
        splits={
            "train": ("dialogue_train.jsonl",),
            "valid": ("dialogue_dev.jsonl",),
            "test": test_files,
        },
    )


_SEEN, _UNSEEN = "dialogue_test_seen.jsonl", "dialogue_test_unseen.jsonl"

BOTH = _task("TopDial: lead the user to a target; both test files", _SEEN, _UNSEEN)
SEEN = _task("TopDial, with targets seen in training", _SEEN)
UNSEEN = _task("TopDial, with unseen targets", _UNSEEN)
