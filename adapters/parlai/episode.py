"""A request as ParlAI's teachers would put it: a context, and then one text for each reply."""

from typing import TypedDict

from harness.data.world_logs import PERSONA, SILENCE
from harness.dialogue import Request


class Episode(TypedDict):
    context: str
    texts: list[str]
    labels: list[str]
    """The replies to all texts but the last."""


def episode(request: Request, persona_lines: bool) -> Episode:
    """With `persona_lines`, the context is in the form that PersonaChat's agents are trained on."""
    said: list[list[str]] = [[]]
    labels = []
    for speaker, text in request.history:
        if speaker == "agent":
            labels.append(text)
            said.append([])
        elif text:
            said[-1].append(text)
    persona = "\n".join(f"{PERSONA} {sentence}" for sentence in request.brief.persona)
    return Episode(
        context=persona if persona and persona_lines else request.instruction,
        texts=["\n".join(texts) or SILENCE for texts in said],
        labels=labels,
    )
