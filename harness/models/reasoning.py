"""Separates a model's reasoning from its reply, whichever provider or file the text came from.

Reasoning is never scored, and never shown to another speaker or a judge. A marker counts only
where a model would write it, so a reply that talks about one is left whole.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.dialogue import Request
from harness.errors import InputError
from harness.provider import Decoding, Replier, Reply, Unanswered, Usage
from harness.util.lazy import Mapped

log = logging.getLogger(__name__)

ROOMS = (256, 1024, 4096)
"""The tokens that are added, in turn, to the limit of a reply that reasoning crowded out.

They start small because a local model makes the room by dropping its oldest turns.
"""
ONLY_REASONING = "The model gave only reasoning, and no reply."

_TAGS = ("think", "thinking", "thought", "reasoning", "seed:think")
_CLOSERS = {f"<{tag}>": f"</{tag}>" for tag in _TAGS} | {
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
_OPENER = "|".join(map(re.escape, _CLOSERS))
_CLOSER = "|".join(map(re.escape, _CLOSERS.values()))
_CODE = r"```.*?```|`[^`\n]*`"
_QUOTED = r'(?<![\w\\])"(?:\\.|[^"\\\n])*"'
_FLAGS = re.IGNORECASE | re.DOTALL | re.MULTILINE | re.ASCII

_MARKER = re.compile(f"{_OPENER}|{_CLOSER}", _FLAGS)
_BARE_MARKER = re.compile(f"{_CODE}|{_QUOTED}|(?P<opener>{_OPENER})|(?P<closer>{_CLOSER})", _FLAGS)
_BLOCK_START = re.compile(rf"{_CODE}|(?:^|(?<=[.!?]))[ \t]*(?P<opener>{_OPENER})", _FLAGS)
_SENTENCE_GOES_ON = re.compile(r" [a-z]|[,.;:)'\u2019\u201d]")
_MID_SENTENCE = re.compile(r"[\w,:] \Z")
_WRAPPED = re.compile(
    r"(?:<answer>|<\|start_response\|>|<\|begin_of_solution\|>)(.*?)"
    r"(?:</answer>|<\|end_response\|>|<\|end_of_solution\|>)?",
    _FLAGS,
)

# OpenAI's harmony format, and what is left of it when a server drops the special tokens.
_CHANNEL = re.compile(
    r"(?:\A|<\|end\|>)\s*(?:<\|start\|>)?(?:assistant)?(?:<\|channel\|>)?"
    r"(analysis|commentary|final)[^<]*(?:<\|constrain\|>\w+)?<\|message\|>"
)
_CHANNEL_END = re.compile(r"<\|(?:end|return|call)\|>.*", re.DOTALL)
_BARE_CHANNELS = re.compile(r"analysis(?=[A-Z]|.*assistantfinal)", re.DOTALL)


class Separated(NamedTuple):
    reply: str
    reasoning: str | None
    """None if the text had no reasoning, and empty if it had only the markers."""


def separate(text: str) -> Separated:
    """The reply in a model's text, and the reasoning around it. Other text comes back as it is."""
    if "<|message|>" in text and _CHANNEL.search(text):
        said, thoughts = _channels(text)
    elif start := _BARE_CHANNELS.match(text):
        thought, _, final = text[start.end() :].partition("assistantfinal")
        said, thoughts = [final], [thought]
    elif _MARKER.search(text):
        said, thoughts = _blocks(text)
    else:
        return Separated(text, None)
    if not thoughts:
        return Separated(text, None)
    reply = _joined(said)
    if wrapped := _WRAPPED.fullmatch(reply):
        reply = wrapped[1].strip()
    return Separated(reply, _joined(thoughts))


def starts_in_reasoning(text: str) -> bool:
    """Whether the text closes a block that the chat template must have opened."""
    return _lone_closer(text) is not None


def without_reasoning(reply: Reply) -> Reply:
    """The reply with all reasoning in `reasoning`. One that is nothing else is a failure."""
    text, reasoning = separate(reply.text)
    if reasoning is not None:
        reply = reply._replace(text=text, reasoning=_joined([reply.reasoning or "", reasoning]))
    if reply.reasoning is not None and not (reply.text or reply.failure):
        return reply._replace(failure=ONLY_REASONING)
    return reply


def replies(
    model: Replier, requests: Sequence[Request], decoding: Decoding
) -> Iterator[tuple[int, Reply]]:
    """A model's replies without their reasoning. Whatever uses a reply gets it through here."""
    crowded: dict[int, Reply] = {}
    todo = list(range(len(requests)))
    for room in (0, *ROOMS):
        if not todo:
            return
        asked = Mapped(requests.__getitem__, todo)
        roomier = decoding.model_copy(update={"max_new_tokens": decoding.max_new_tokens + room})
        try:
            for place, raw in model.reply(asked, roomier):
                index, reply = todo[place], without_reasoning(raw)
                if (earlier := crowded.pop(index, None)) and earlier.usage:
                    reply = reply._replace(usage=Usage.total([earlier.usage, reply.usage]))
                if _needs_room(raw, reply):
                    crowded[index] = reply
                else:
                    yield index, reply
        except Unanswered as error:
            error.index = todo[error.index]
            raise
        except InputError as error:
            if not room:
                raise
            log.warning("There is no more room for the model's reasoning. %s", error)
            break
        todo = sorted(crowded)
    yield from crowded.items()


def _needs_room(raw: Reply, reply: Reply) -> bool:
    """Whether reasoning crowded out the reply. A provider that separates it sees to that."""
    if raw.failure or raw.reasoning is not None:
        return False
    return bool(reply.failure or (reply.reasoning and reply.cut_short))


def _channels(text: str) -> tuple[list[str], list[str]]:
    opening, *rest = _CHANNEL.split(text)
    said, thoughts = list[str](), [opening]
    for channel, content in zip(rest[::2], rest[1::2], strict=True):
        (said if channel == "final" else thoughts).append(_CHANNEL_END.sub("", content))
    return said, thoughts


def _blocks(text: str) -> tuple[list[str], list[str]]:
    said, thoughts = list[str](), list[str]()
    if closer := _lone_closer(text):
        thoughts.append(text[: closer.start()])
        text = text[closer.end() :]
    while start := next((m for m in _BLOCK_START.finditer(text) if m["opener"]), None):
        before, after = text[: start.start()], text[start.end() :]
        tag = re.escape(_CLOSERS[start["opener"].lower()])
        end = re.search(rf"(?<![`\"']){tag}|{tag}(?![`\"'])", after, _FLAGS)
        if _SENTENCE_GOES_ON.match(after) and (before.strip() or not end):
            break
        said.append(before)
        thoughts.append(after[: end.start()] if end else after)
        text = after[end.end() :] if end else ""
    return [*said, text], thoughts


def _lone_closer(text: str) -> re.Match[str] | None:
    """The end of a block that the chat template opened, so that the text has no opening marker."""
    for marker in _BARE_MARKER.finditer(text):
        if marker["opener"]:
            break
        start, end = marker.span()
        within = _MID_SENTENCE.search(text, max(0, start - 2), start)
        mentioned = _SENTENCE_GOES_ON.match(text, end) or (within and text[end : end + 1] != "\n")
        if marker["closer"] and (text.endswith("\n", 0, start) or not mentioned):
            return marker
    return None


def _joined(pieces: Sequence[str]) -> str:
    return "\n".join(piece.strip() for piece in pieces if piece.strip())
