"""The board as CSV, Markdown, LaTeX and JSON. Names stay text in each."""

import csv
import io
from collections.abc import Callable, Iterator

from harness.report.markdown import markdown_table, markdown_text
from harness.stats.formatting import MISSING
from harness.util.text import one_line

from .model import Board, Cell, Panel, Table
from .titles import title

_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # some spreadsheets also take the wide forms

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these two would be read as part of the line break before it.
        "[": "{[}",
        "*": "{*}",
    }
)


def to_json(board: Board) -> str:
    return board.model_dump_json(indent=2, ensure_ascii=True) + "\n"


def to_csv(board: Board) -> str:
    """A line for each run, with values as in `results.json`. Only one `table` is comparable."""
    lines: list[dict[str, object]] = []
    for number, table in enumerate(board.tables, start=1):
        for row in table.rows:
            about = {"table": number, "task": table.task, "source": "measured", "model": row.name}
            sizes = {"data": table.origin, "dialogues": table.dialogues, "turns": table.turns}
            lines.append({**about, **sizes, "decoding": row.decoding})
            lines[-1] |= {"simulated_user": table.user} if table.user else {}
            for name, cell in row.cells.items():
                ends = {"low": cell.low, "high": cell.high, "rank": cell.rank}
                lines[-1] |= {name: cell.value} | {f"{name}_{k}": v for k, v in ends.items()}
    lines += [
        {"task": paper.task, "source": f"reported: {paper.source}", "model": model, **values}
        for paper in board.reported
        for model, values in paper.values.items()
    ]
    fields = list(dict.fromkeys(field for line in lines for field in line))
    text = io.StringIO()
    # Quoting all text keeps a name in one cell where the list separator is a semicolon, too.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, fields))
    writer.writerows([_inert(line.get(field)) for field in fields] for line in lines)
    return text.getvalue()


def _inert(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.startswith(_FORMULA) else text


def to_markdown(board: Board) -> str:
    blocks = [f"# {markdown_text(board.title)}"]
    for panel, main in _panels(board, lambda cell: f"{cell.text} ({cell.interval})"):
        numbers = range(1, len(panel.columns))
        blocks += [
            f"{'##' if main else '###'} {markdown_text(panel.title)}",
            markdown_text(panel.note),
            markdown_table(panel.columns, panel.rows, numbers),
        ]
    return "\n\n".join(blocks) + "\n"


def to_latex(board: Board) -> str:
    """Floats for a paper. An interval is set under its value, so that a table fits the page."""

    def text(plain: str) -> str:
        return one_line(plain).translate(_LATEX)

    def stacked(plain: str) -> str:
        value, _, interval = plain.partition("\n")
        if not interval:
            return text(value)
        lines = rf"{text(value)}\\[-3pt]\tiny {text(interval)}"
        return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{lines}\end{{tabular}}"

    def line(cells: list[str]) -> str:
        return " & ".join([text(cells[0]), *map(stacked, cells[1:])]) + r" \\"

    lines = [r"% Needs \usepackage{booktabs}"]
    for panel, _ in _panels(board, lambda cell: f"{cell.text}\n{cell.interval}"):
        lines += [
            r"\begin{table*}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{text(panel.title)}. {text(panel.note)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(panel.columns) - 1)}}}",
            r"\toprule",
            line(panel.columns),
            r"\midrule",
            *map(line, panel.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
            "",
        ]
    return "\n".join(lines)


def _panels(board: Board, write: Callable[[Cell], str]) -> Iterator[tuple[Panel, bool]]:
    """Every table in reading order, with whether it stands on its own."""
    for table in board.tables:
        yield _ranking(table, write), True
        yield from ((panel, False) for panel in table.panels)
        yield from ((contest.panel, False) for contest in table.contests)
    for panel in {paper.source: paper.panel for paper in board.reported}.values():
        yield panel, True


def _ranking(table: Table, write: Callable[[Cell], str]) -> Panel:
    def text(cell: Cell | None) -> str:
        if cell is None:
            return MISSING
        return cell.text if cell.low is None else write(cell)

    rows = []
    for row in table.rows:
        leading = row.cells.get(table.ranked_by)
        place = str(leading.rank) if leading and leading.rank else MISSING
        rows.append([row.name, place, *(text(row.cells.get(c.name)) for c in table.columns)])
    note = (
        f"{table.dialogues:,} dialogues, {table.turns:,} turns: {table.data}. With 95% intervals. "
        f"Ranked by {title(table.ranked_by)}; a rank is shared where the paired test cannot "
        "separate the models."
    )
    return Panel(
        title=table.title,
        note=" ".join([note, *table.notes]),
        columns=["Model", "Rank", *(column.title for column in table.columns)],
        rows=rows,
    )


EXPORTS: dict[str, Callable[[Board], str]] = {
    ".csv": to_csv,
    ".md": to_markdown,
    ".tex": to_latex,
    ".json": to_json,
}
