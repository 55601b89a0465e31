"""Finds where a text stands inside a model's reasoning, as the core's `separate` reads it."""

import re

from harness.models.reasoning import separate

from .vocabulary import Vocabulary

_LAST_TAG = re.compile(r"(<[^<>]+>\w*|\[\w+\]|◁\w+▷)(\s*)\Z")
_PROBE = "R1R"


def reply_so_far(text: str) -> str | None:
    """The part of an unfinished text that is the reply, or None if it ends inside a thought."""
    reply = separate(text + _PROBE).reply
    return reply.removesuffix(_PROBE) if reply.endswith(_PROBE) else None


def left_open(prompt: str, vocabulary: Vocabulary) -> tuple[str, str]:
    """The opening of the thought in which a prompt ends, and what closes it. Else both empty."""
    found = _LAST_TAG.search(prompt)
    if not found or reply_so_far(found[0]) is not None:
        return "", ""
    opening, (tag, space) = found[0], found.groups()
    closers = [f"{tag[0]}/{tag[1:]}", *vocabulary.tokenizer.get_added_vocab()]
    closer = next((c for c in closers if reply_so_far(opening + c) == ""), "")
    # A tag on a line of its own is closed likewise, with a blank line before the reply.
    return opening, f"\n{closer}\n\n" if "\n" in space and closer.startswith("</") else closer
