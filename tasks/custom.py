"""Your own dialogues, as `conversations` or as chat `messages`."""

from typing import Any

from pydantic import AliasChoices, ConfigDict, Field, field_validator

from harness.data.records import Text, field_name, spelling
from harness.data.rows import cell_text
from harness.dialogue import Brief, Dialogue, Speaker, Turn

from .base import FileTask
from .records import DialogueRecord, Fields

SYSTEM = ("system", "developer")
SPEAKERS: dict[str, Speaker] = {
    "user": "user",
    "human": "user",
    "assistant": "agent",
    "gpt": "agent",
    "agent": "agent",
    "ai": "agent",
    "bot": "agent",
    "model": "agent",
}


class ChatMessage(Fields):
    role: Text = Field(validation_alias=AliasChoices("role", "from", "speaker"))
    content: Text = Field(validation_alias=AliasChoices("content", "value", "text"))

    @field_validator("content", mode="before")
    @classmethod
    def _join_parts(cls, content: Any) -> Any:
        match content:
            case list() if all(isinstance(p, dict) and p.get("type") == "text" for p in content):
                return "".join(str(part.get("text", "")) for part in content)
            case _:
                return content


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

    def dialogue(self, number: int) -> Dialogue:
        instructions = [self.system, self.instruction]
        turns: list[Turn] = []
        for message in self.messages:
            role = message.role.lower()
            if role in SPEAKERS:
                turns.append(Turn(SPEAKERS[role], message.content))
            elif role not in SYSTEM:
                known = ", ".join([*SYSTEM, *SPEAKERS])
                raise ValueError(f"the role {message.role!r} is not one of {known}")
            elif turns:
                raise ValueError("a system message must come before the first turn")
            else:
                instructions.append(message.content)
        if not turns:
            raise ValueError("the dialogue has no turns")
        if turns[-1] == Turn("agent", "") and len(turns) > 1 and turns[-2].speaker == "user":
            turns.pop()  # a place left for the reply, not a reference to score against
        pieces = self.persona.split("\n") if isinstance(self.persona, str) else self.persona
        persona = [piece.strip() for piece in pieces if piece.strip()]
        return Dialogue(
            self.id or str(number),
            "\n\n".join(dict.fromkeys(filter(None, instructions))),
            tuple(turns),
            Brief(persona=tuple(persona), fields={"persona": persona}),
            open_ended=turns[-1].speaker == "user",
            group=self._group(),
            extras=self._extras(),
        )

    def _extras(self) -> dict[str, Any]:
        """The other fields. A key that a template could not write, as `Case no`, is `case_no`."""
        others = (self.model_extra or {}).items()
        return {key if key.isidentifier() else field_name(key): value for key, value in others}

    def _group(self) -> str | None:
        """The record's group. It stays among the other fields, for templates and metrics."""
        for key, value in (self.model_extra or {}).items():
            if spelling(key) == "group":
                if (group := cell_text(value)) is None:
                    raise ValueError("group: expected text or a number")
                return group or None
        return None


CUSTOM = FileTask(
    summary="Your own dialogues: --data FILE, in JSON or JSON Lines",
    family="custom",
    metrics=("word_f1", "bleu1", "bleu2", "dist1", "dist2", "consistency"),
    read=CustomRecord.read,
    sample="custom.jsonl",
)
