"""A request as the list of messages that chat APIs take."""

from harness.dialogue import Request

_ROLES = {"user": "user", "agent": "assistant"}


def plain_messages(request: Request) -> list[dict[str, str]]:
    first = [("system", request.instruction)] if request.instruction else []
    turns = [(_ROLES[speaker], text) for speaker, text in request.history]
    return [{"role": role, "content": text} for role, text in first + turns]
