"""Your own dialogues, logs and scripts, as chat `messages`."""

from collections.abc import Iterable
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, ConfigDict, Field, field_validator

from harness.data.files import read_text
from harness.data.records import Text, field_name, json_records, spelling, table_records
from harness.data.rows import cell_text
from harness.dialogue import Brief, Character, Dialogue, Live, Turn

from .base import OF_CHARACTER, FileTask
from .messages import ROLE, ChatMessage, conversations, is_message, text_of
from .records import DialogueRecord


class CustomRecord(DialogueRecord):
    model_config = ConfigDict(extra="allow")

    id: Text | None = Field(
        default=None,
        validation_alias=AliasChoices("dialogue_id", "dialog_id", "conversation_id", "id"),
    )
    system: Text = Field(
        default="", validation_alias=AliasChoices("system", "system_prompt", "system_message")
    )
    instruction: Text = Field(
        default="", validation_alias=AliasChoices("instruction", "instructions")
    )
    messages: list[ChatMessage] = Field(
        validation_alias=AliasChoices("messages", "conversations", "conversation")
    )
    persona: list[Text] | Text = Field(
        default_factory=list, validation_alias=AliasChoices("persona", "personas")
    )

    @field_validator("system", mode="before")
    @classmethod
    def _join_parts(cls, system: Any) -> Any:
        return text_of(system) if isinstance(system, list) else system

    @classmethod
    def records(cls, path: Path) -> Iterable[tuple[int, Any]]:
        text = read_text(path)
        if path.suffix.lower() in (".csv", ".tsv"):
            return conversations(table_records(text, path, ROLE), path)
        records = json_records(text, path)
        first = list(islice(records, 1))
        rows = chain(first, records)
        return conversations(rows, path) if first and is_message(first[0][1]) else rows

    def dialogue(self, number: int) -> Dialogue:
        if not self.messages:
            raise ValueError("the dialogue has no turns")
        opening = list(takewhile(lambda message: message.is_system, self.messages))
        instructions = [self.system, self.instruction, *(text_of(m.content or "") for m in opening)]
        turns = [turn for message in self.messages[len(opening) :] for turn in message.turns()]
        if turns[-1:] == [Turn("agent", "")] and len(turns) > 1 and turns[-2].speaker == "user":
            turns.pop()  # a place left for the reply, not a reference to score against
        speakers, live = (
            [turn.speaker for turn in turns if turn.speaker != "context"],
            _script(turns),
        )
        pieces = self.persona.split("\n") if isinstance(self.persona, str) else self.persona
        persona = [piece.strip() for piece in pieces if piece.strip()]
        extras = self._extras() | self._reply_labels()
        return Dialogue(
            self.id or str(number),
            "\n\n".join(dict.fromkeys(filter(None, instructions))),
            () if live else tuple(turns),
            Brief(persona=tuple(persona), fields={"persona": persona}),
            open_ended=speakers[-1:] == ["user"],
            group=self._group(),
            extras=extras,
            live=live,
            character=Character(name=_name(extras)),
        )

    def _extras(self) -> dict[str, Any]:
        """The other fields. A key that a template could not write, as `Case no`, is `case_no`."""
        others = (self.model_extra or {}).items()
        return {key if key.isidentifier() else field_name(key): value for key, value in others}

    def _reply_labels(self) -> dict[str, Any]:
        """The label of each of the agent's turns as a field, if any message has one."""
        if all(message.label is None for message in self.messages):
            return {}
        turns = ((m.label, turn) for m in self.messages for turn in m.turns())
        return {"reply_labels": [label for label, turn in turns if turn.speaker == "agent"]}

    def _group(self) -> str | None:
        """The record's group. It stays among the other fields, for templates and metrics."""
        for key, value in (self.model_extra or {}).items():
            if spelling(key) == "group":
                if (group := cell_text(value)) is None:
                    raise ValueError("group: expected text or a number")
                return group or None
        return None


def _script(turns: list[Turn]) -> Live | None:
    """Several lines of the user's with no reply to any are a script, for the agent to answer."""
    if any(speaker == "agent" and text for speaker, text in turns):
        return None
    lines, pending = [], []
    for speaker, text in turns:
        pending.append(text)
        if speaker == "user" and text:
            lines.append("\n\n".join(filter(None, pending)))
            pending = []
    return Live(len(lines), script=tuple(lines), recorded=tuple(turns)) if len(lines) > 1 else None


def _name(extras: dict[str, Any]) -> str:
    """The character's name, if the record gives it."""
    names = (value for key, value in extras.items() if spelling(key) in ("name", "charactername"))
    return next((name.strip() for name in names if isinstance(name, str)), "")


CUSTOM = FileTask(
    summary="Your own dialogues: --data FILE, in JSON, JSON Lines or CSV",
    family="custom",
    metrics=("word_f1", "bleu1", "bleu2", "dist1", "dist2", *OF_CHARACTER),
    read=CustomRecord.read,
    sample="custom.jsonl",
)
