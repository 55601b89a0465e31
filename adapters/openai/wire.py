"""The parts of a server's answers that are used. Compatible servers leave out much of the rest."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field, JsonValue

from harness.usage import Usage


def _storable(text: object) -> object:
    """A token limit can cut a surrogate pair in two, and half of one cannot be written."""
    return text.encode(errors="replace").decode() if isinstance(text, str) else text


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


class Logprobs(BaseModel):
    tokens: list[Text] | None = None
    token_logprobs: list[float | None] | None = None


class Choice(BaseModel):
    index: int = 0
    finish_reason: str | None = None
    message: Message = Message()
    logprobs: Logprobs | None = None


class Completion(BaseModel):
    """Of a chat, or of plain text."""

    choices: list[Choice] = Field(min_length=1)
    model: Text = None
    usage: _Counts | None = None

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
