"""Sets a dialogue's text apart from a judge's question, in tags that the text cannot forge."""

import re
from collections.abc import Iterable

from harness.dialogue import Turn

_TAG = re.compile(r"<(?=\s*/?\s*(?:reply|history|user|agent|instruction)\b)", re.IGNORECASE)


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{_TAG.sub('&lt;', text)}\n</{tag}>"


def tagged_turns(turns: Iterable[Turn]) -> str:
    lines = (f"<{who}>{_TAG.sub('&lt;', text)}</{who}>" for who, text in turns)
    return "\n".join(["<history>", *lines, "</history>"])
