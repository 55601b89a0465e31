"""A table as booktabs floats that fit a paper's page. Text stays text."""

import re
from collections.abc import Container, Iterator, Sequence

from harness.report.table import Table
from harness.util.text import one_line

PREAMBLE = r"% Needs \usepackage{booktabs}. With graphicx, a wide table shrinks to fit the page."

_MOST_ROWS = 36
_MOST_CHARACTERS = 125
"""A table with longer lines is split, since shrinking it would make it too small to read."""
_GAP = 3
"""The space between two columns, in characters."""

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        # At the start of a row, these two would be read as part of the line break before it.
        "[": "{[}",
        "*": "{*}",
    }
)
_MINUS = re.compile(r"(?<![^\s(])-(?=\d)")


def to_latex(table: Table, label: str, bold: Container[tuple[int, int]] = ()) -> str:
    """Return the table as one float, or as several if it is too long or too wide for a page.

    `bold` holds the row and the column of each cell to set in bold.
    """
    label = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")

    def cell(row: int, column: int) -> str:
        text = _escape(table.rows[row][column])
        text = _MINUS.sub("$-$", text) if column else text
        return rf"\textbf{{{text}}}" if (row, column) in bold else text

    floats: list[str] = []
    for columns in _column_groups(table):
        for start in range(0, len(table.rows), _MOST_ROWS):
            rows = range(start, min(start + _MOST_ROWS, len(table.rows)))
            caption = f"{table.title}, continued." if floats else f"{table.title}. {table.note}"
            name = f"{label}-{len(floats) + 1}" if floats else label
            head = [_escape(table.columns[column]) for column in columns]
            body = [[cell(row, column) for column in columns] for row in rows]
            floats.append(_float(_escape(caption), name, head, body))
    return "\n".join(floats)


def _column_groups(table: Table) -> Iterator[list[int]]:
    """Yield as many columns at a time as fit a page, each time after the first column."""
    widths = [_GAP + max(map(len, cells)) for cells in zip(table.columns, *table.rows, strict=True)]
    group = [0]
    for column in range(1, len(widths)):
        if len(group) > 2 and sum(widths[c] for c in [*group, column]) > _MOST_CHARACTERS:
            yield group
            group = [0]
        group.append(column)
    yield group


def _float(caption: str, label: str, head: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    lines = [
        r"\begin{table*}[tp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}",
        rf"\caption{{{caption}}}",
        rf"\label{{tab:{label}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(head) - 1)}}}",
        r"\toprule",
        rf"{' & '.join(head)} \\",
        r"\midrule",
        *(rf"{' & '.join(row)} \\" for row in body),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    return one_line(text).translate(_ESCAPES)
