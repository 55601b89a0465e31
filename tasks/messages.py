"""Chat messages as OpenAI, Anthropic and ShareGPT log them, and tables with a message a row."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, Field, model_validator

from harness.data.files import MAX_TEXT_CHARS, clean_text
from harness.data.ordering import row_orders
from harness.data.records import Text, spelling
from harness.data.rows import cell_text
from harness.dialogue import Speaker, Turn
from harness.errors import InputError
from harness.models.reasoning import separate
from harness.util.text import clip

from .records import Fields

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
ROLE, CONTENT = (
    ("role", "from", "speaker", "sender", "author"),
    ("content", "value", "text", "message"),
)

_CALLS = ("tool_call", "tool_use", "server_tool_use", "function_call")
_RESULTS = (
    "tool",
    "tool_result",
    "tool_response",
    "function",
    "function_call_output",
    "observation",
)
_TOOL_TRAFFIC = dict.fromkeys(_CALLS, "Tool call") | dict.fromkeys(_RESULTS, "Tool result")
_TEXT = ("text", "input_text", "output_text", "refusal")
_REASONING = ("reasoning", "thinking", "redacted_thinking")

_IDS = """dialogue_id dialog_id conversation_id conv_id session_id thread_id chat_id dialogue
conversation session thread chat id"""
_ORDERS = "turn turn_id turn_index message_index index position seq order timestamp created_at time"


class ChatMessage(Fields):
    """One message, or an item of OpenAI's Responses API, which may have a `type` and no role."""

    role: Text | None = Field(default=None, validation_alias=AliasChoices(*ROLE))
    content: Any = Field(default=None, validation_alias=AliasChoices(*CONTENT, "refusal", "output"))
    tool_calls: Any = Field(
        default=None, validation_alias=AliasChoices("tool_calls", "function_call")
    )
    type: Any = None
    name: Any = None
    arguments: Any = None
    label: Any = Field(default=None, validation_alias=AliasChoices("label", "labels"))
    """What people made of a reply, for `harness validate`."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.content is None and not self.tool_calls and not self.type:
            raise ValueError("it has no content")
        return self

    @property
    def is_system(self) -> bool:
        return (self.role or "").lower() in SYSTEM

    def turns(self) -> Iterator[Turn]:
        """What was said, and any tool traffic as `context`. Reasoning is left out."""
        role = (self.role or str(self.type or "")).lower()
        if role in _REASONING:
            return
        if role in _TOOL_TRAFFIC:
            yield _context(_TOOL_TRAFFIC[role], self.content or _call(dict(self)))
            return
        if role not in (*SYSTEM, *SPEAKERS):
            known = ", ".join([*SYSTEM, *SPEAKERS, "tool"])
            problem = (
                f"the role {self.role!r} is not one of {known}" if role else "a message has no role"
            )
            raise ValueError(problem)
        text, traffic = _split("" if self.content is None else self.content)
        calls = self.tool_calls if isinstance(self.tool_calls, list) else [self.tool_calls]
        traffic += [_context("Tool call", _call(call)) for call in calls if call]
        if role in SYSTEM:
            yield _context("System", text)
        elif SPEAKERS[role] == "user":
            yield from traffic
            if text or not traffic:
                yield Turn("user", text)
        else:
            if (text := separate(text).reply) or not traffic:
                yield Turn("agent", text)
            yield from traffic


def text_of(content: Any) -> str:
    """The text of a message's content, which may be a list of parts."""
    return _split(content)[0]


def _split(content: Any) -> tuple[str, list[Turn]]:
    """The text in a message's content, and its tool traffic."""
    if isinstance(content, str | int | float) and not isinstance(content, bool):
        return clean_text(str(content)), []
    texts, traffic = [], []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, str):
            texts.append(part)
        elif not isinstance(part, dict) or not isinstance(kind := part.get("type"), str):
            raise ValueError("a message's content must be text, or parts that each have a `type`")
        elif kind in _TEXT:
            texts.append(str(part.get("text") or part.get("value") or part.get("refusal") or ""))
        elif kind in _TOOL_TRAFFIC:
            said = part.get("content") or part.get("value") or _call(part)
            traffic.append(_context(_TOOL_TRAFFIC[kind], said))
        elif kind not in _REASONING:
            texts.append(f" [{kind}] ")  # such as an image, of which the text shows only the place
    return clean_text("".join(texts)), traffic


def _call(call: Any) -> Any:
    """A tool call without its id, which differs each time that a conversation is logged."""
    inner = call.get("function", call) if isinstance(call, dict) else call
    if not isinstance(inner, dict):
        return inner
    return {key: inner[key] for key in ("name", "arguments", "input") if inner.get(key) is not None}


def _context(label: str, content: Any) -> Turn:
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    # A tool may return a whole document, and that must not cost the file.
    return Turn("context", clean_text(clip(f"[{label}] {text}", MAX_TEXT_CHARS)))


def is_message(record: Any) -> bool:
    names = set(map(spelling, record)) if isinstance(record, dict) else set()
    return not (names.isdisjoint(ROLE) or names.isdisjoint(CONTENT)) and names.isdisjoint(
        ("messages", "conversations")
    )


def conversations(rows: Iterable[tuple[int, Any]], path: Path) -> Iterator[tuple[int, Any]]:
    """Records of whole conversations, each with its first line, from rows of one message each."""
    table = [(line, row) for line, row in rows if row]
    if stray := next((line for line, row in table if not is_message(row)), None):
        raise InputError(f"{path}, line {stray}: expected a message, with a role and its content.")
    columns = {spelling(name): name for _, row in table for name in row}
    key = _id_column(columns, [row for _, row in table], path)
    order = next((columns[n] for n in map(spelling, _ORDERS.split()) if n in columns), "")
    groups: dict[str, list[tuple[int, dict[str, Any]]]] = {}
    name = ""
    for line, row in table:
        name = str(row.get(key, "")).strip() or name  # a spreadsheet's merged cells are blank
        groups.setdefault(name, []).append((line, row))
    own = {key, order, *(columns.get(name) for name in (*ROLE, *CONTENT, "id", "name", "type"))}
    cells = [[cell_text(row.get(order)) or "" for _, row in group] for group in groups.values()]
    for (name, group), places in zip(groups.items(), row_orders(cells, order, path), strict=True):
        messages = [group[place][1] for place in places]
        shared = {k: v for row in reversed(messages) for k, v in row.items() if v and k not in own}
        yield group[0][0], shared | {"dialogue_id": name or None, "messages": messages}


def _id_column(columns: dict[str, str], rows: list[dict[str, Any]], path: Path) -> str:
    """The column that says which conversation a message is in. Empty if there is only one."""

    def repeats(column: str) -> bool:
        return len({str(row.get(column)) for row in rows}) < len(rows)

    for name in map(spelling, _IDS.split()):
        if name in columns and (name != "id" or repeats(columns[name])):
            return columns[name]
    known = set(map(spelling, (*ROLE, *CONTENT, *_ORDERS.split(), "id", "message_id", "label")))
    if others := [column for name, column in columns.items() if name not in known]:
        raise InputError(
            f"{path} has a message a row, but no column says which conversation each is in. "
            f"If one of {', '.join(others)} does, name it conversation_id. If not, add that column."
        )
    return ""
