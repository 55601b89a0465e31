"""Markdown in which text stays text."""

import html
import re
from collections.abc import Iterable, Sequence

from harness.util.text import one_line

# Markup, and what GitHub would turn into a link, an emoji or a formula.
_MARKDOWN = re.compile(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")


_MENTION = re.compile(r"@(?=\w*[a-zA-Z])")


def markdown_text(text: str) -> str:
    """Text that Markdown shows as it is, and that notifies nobody when GitHub shows it."""
    escaped = _MARKDOWN.sub(r"\\\g<0>", html.escape(one_line(text), quote=False))
    return _MENTION.sub("@&#8203;", escaped)


def markdown_table(columns: Sequence[str], rows: Iterable[Sequence[str]], numbers: range) -> str:
    """A table of plain text, in which the columns in `numbers` are set to the right."""
    rule = ["---:" if index in numbers else "---" for index in range(len(columns))]
    lines = [map(markdown_text, columns), rule, *(map(markdown_text, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
