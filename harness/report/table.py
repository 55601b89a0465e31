"""A table of text, and its terminal, Markdown and HTML forms. Text stays text in each."""

import html
import re

from rich import box
from rich import table as rich_table
from rich.console import JustifyMethod

from harness.util.record import Record
from harness.util.text import one_line

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Markup, and what GitHub would turn into a link, an emoji or a formula.
_MARKDOWN = re.compile(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
_MENTION = re.compile(r"@(?=\w*[a-zA-Z])")
_LEFT, _RIGHT = 'style="text-align: left; white-space: pre-wrap"', 'style="text-align: right"'


class Table(Record):
    """Rows of plain text. Each form sets the first `labels` columns left, and the others right."""

    title: str = ""
    note: str = ""
    columns: list[str]
    rows: list[list[str]]

    def to_terminal(self, labels: int = 1) -> rich_table.Table:
        table = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for index, name in enumerate(self.columns):
            side: JustifyMethod = "left" if index < labels else "right"
            table.add_column(terminal_text(name), justify=side, overflow="fold")
        for row in self.rows:
            table.add_row(*map(terminal_text, row))
        return table

    def to_markdown(self, labels: int = 1) -> str:
        rule = ["---" if index < labels else "---:" for index in range(len(self.columns))]
        head, *body = (map(markdown_text, cells) for cells in (self.columns, *self.rows))
        return "\n".join(f"| {' | '.join(cells)} |" for cells in (head, rule, *body))

    def to_html(self, labels: int = 1) -> str:
        """Return a table for a notebook, under the title and the note."""

        def line(tag: str, cells: list[str]) -> str:
            styles = (_LEFT if index < labels else _RIGHT for index in range(len(cells)))
            found = zip(styles, map(html.escape, cells), strict=True)
            return f"<tr>{''.join(f'<{tag} {style}>{text}</{tag}>' for style, text in found)}</tr>"

        title, note = html.escape(self.title), html.escape(self.note)
        heading = f"<p><b>{title}</b>{note and f'<br>{note}'}</p>" if title else ""
        head, body = line("th", self.columns), "".join(line("td", row) for row in self.rows)
        return f"{heading}<table><thead>{head}</thead><tbody>{body}</tbody></table>"


def terminal_text(text: str) -> str:
    """Escape the control characters that could steer a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def markdown_text(text: str) -> str:
    """Escape text so that Markdown shows it as it is, and GitHub notifies nobody."""
    escaped = _MARKDOWN.sub(r"\\\g<0>", html.escape(one_line(text), quote=False))
    return _MENTION.sub("@&#8203;", escaped)
