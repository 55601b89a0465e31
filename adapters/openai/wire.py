"""The parts of a server's answers that are used. Compatible servers leave out much of the rest."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, JsonValue, ValidationInfo, model_validator

from harness.provider import Usage

_THOUGHTS = ("thinking", "reasoning", "reasoning_text", "redacted_thinking")
_BROKEN = ("error", "abort", "cancel", "timeout", "insufficient_system_resource")
_FILTERED = ("content_filter", "safety", "sensitive", "recitation", "prohibited", "blocklist")
_LIMITED = ("length", "max_tokens")


def _storable(text: object, info: ValidationInfo) -> object:
    """A server's text without any key that it echoes, by the `Secrets` in the context.

    A token limit can cut a surrogate pair in two, and half of one cannot be written.
    """
    if not isinstance(text, str):
        return text
    text = text.encode(errors="replace").decode()
    return info.context.redact_answer(text) if info.context else text


def _words(value: object) -> str:
    """The text in a field that holds a string, a part, or a list of parts."""
    if isinstance(value, list):
        return "".join(map(_words, value))
    if isinstance(value, dict):
        return _words(value.get("text") or value.get("thinking") or value.get("reasoning"))
    return value if isinstance(value, str) else ""


def _is_thought(part: object) -> bool:
    return isinstance(part, dict) and (part.get("type") in _THOUGHTS or part.get("thought") is True)


Text = Annotated[str | None, BeforeValidator(_storable)]


class _Details(BaseModel):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Counts(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class Message(BaseModel):
    content: Text = None
    refusal: Text = None
    reasoning: Text = None
    tools: list[Annotated[str, BeforeValidator(_storable)]] = Field(default_factory=list)
    """The names of the tools that it calls."""

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, given: Any) -> Any:
        """Servers put reasoning in one of several fields, or among the content's parts."""
        if not isinstance(given, dict):
            return given
        content, names = given.get("content"), ("reasoning_content", "reasoning", "thinking")
        reasoning = next(filter(None, (_words(given.get(name)) for name in names)), "")
        if isinstance(content, list):
            reasoning += _words(list(filter(_is_thought, content)))
            content = _words([part for part in content if not _is_thought(part)]) or None
        calls = [c.get("function") for c in given.get("tool_calls") or () if isinstance(c, dict)]
        calls.append(given.get("function_call"))
        tools = [str(call.get("name")) for call in calls if isinstance(call, dict)]
        return given | {"content": content, "reasoning": reasoning.strip() or None, "tools": tools}


class Logprobs(BaseModel):
    tokens: list[Text] | None = None
    token_logprobs: list[float | None] | None = None


class Choice(BaseModel):
    index: int | None = None
    finish_reason: Text = None
    message: Annotated[Message, BeforeValidator(lambda given: given or {})] = Message()
    logprobs: Logprobs | None = None
    error: JsonValue = None

    @property
    def cut_short(self) -> bool:
        return self.ended_by(_LIMITED)

    @property
    def filtered(self) -> bool:
        return self.ended_by(_FILTERED)

    def ended_by(self, reasons: tuple[str, ...]) -> bool:
        return any(reason in (self.finish_reason or "").lower() for reason in reasons)


class Completion(BaseModel):
    """The answer of the chat endpoint, or of the one for plain text."""

    choices: list[Choice] = Field(min_length=1)
    model: Text = None
    usage: _Counts | None = None
    error: JsonValue = None

    @property
    def fault(self) -> JsonValue:
        """What the server said went wrong after it had begun to answer, if anything did."""
        errors = [self.error, *(choice.error for choice in self.choices)]
        errors += [choice.finish_reason for choice in self.choices if choice.ended_by(_BROKEN)]
        error = next(filter(None, errors), None)
        return error.get("message") or error if isinstance(error, dict) else error

    def cost(self, sent: dict[str, JsonValue]) -> Usage:
        counts = self.usage or _Counts()
        return Usage(
            requests=1,
            prompt_tokens=counts.prompt_tokens or 0,
            completion_tokens=counts.completion_tokens or 0,
            cached_tokens=(counts.prompt_tokens_details or _Details()).cached_tokens or 0,
            reasoning_tokens=(counts.completion_tokens_details or _Details()).reasoning_tokens or 0,
            uncounted=int(counts.prompt_tokens is None),
            sent=[sent],
            served=[self.model] if self.model else [],
        )
