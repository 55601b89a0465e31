"""The board as CSV, Markdown, LaTeX and JSON. Names stay text in each."""

import csv
import io
from collections.abc import Iterator

from harness.report.table import Table, markdown_text
from harness.stats.formatting import MISSING
from harness.util.atomic import FileKind
from harness.util.text import one_line, spreadsheet_text

from .model import Board, Ranking, figure_text
from .titles import title


def to_json(board: Board) -> str:
    return board.model_dump_json(indent=2, ensure_ascii=True) + "\n"


def to_csv(board: Board) -> str:
    """Write a line for each run, with values as in `results.json`. Compare within one `table`."""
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
    writer.writerow(map(_csv_text, fields))
    writer.writerows([_csv_text(line.get(field)) for field in fields] for line in lines)
    return text.getvalue()


def _csv_text(value: object) -> object:
    """Keep a spreadsheet from reading text as a formula."""
    return spreadsheet_text(one_line(value)) if isinstance(value, str) else value


def to_markdown(board: Board) -> str:
    blocks = [f"# {markdown_text(board.title)}"]
    for table, main in _tables(board, "{} ({})"):
        heading = f"{'##' if main else '###'} {markdown_text(table.title)}"
        blocks += [heading, markdown_text(table.note), table.to_markdown()]
    return "\n\n".join(blocks) + "\n"


def to_latex(board: Board) -> str:
    """Write floats for a paper. An interval is set under its value, so that a table fits."""
    floats = (table.to_latex() for table, _ in _tables(board, "{}\n{}"))
    return "\n".join([r"% Needs \usepackage{booktabs}", *floats])


def _tables(board: Board, layout: str) -> Iterator[tuple[Table, bool]]:
    """Yield every table in reading order, with whether it starts a section."""
    for ranking in board.tables:
        yield _main_table(ranking, layout), True
        yield from ((panel, False) for panel in ranking.panels)
        yield from ((result.panel, False) for result in ranking.contests)
    for panel in {paper.source: paper.panel for paper in board.reported}.values():
        yield panel, True


def _main_table(ranking: Ranking, layout: str) -> Table:
    rows = []
    for row in ranking.rows:
        leading = row.cells.get(ranking.ranked_by)
        place = str(leading.rank) if leading and leading.rank else MISSING
        cells = (row.cells.get(column.name) for column in ranking.columns)
        rows.append([row.name, place, *(figure_text(cell, layout) for cell in cells)])
    note = (
        f"{ranking.dialogues:,} dialogues, {ranking.turns:,} turns: {ranking.data}. With 95% "
        f"intervals. Ranked by {title(ranking.ranked_by)}; a rank is shared where the paired test "
        "cannot separate the models."
    )
    columns = ["Model", "Rank", *(column.title for column in ranking.columns)]
    note = " ".join([note, *ranking.notes])
    return Table(title=ranking.title, note=note, columns=columns, rows=rows)


EXPORTS = {".csv": to_csv, ".md": to_markdown, ".tex": to_latex, ".json": to_json}

# How each format begins, so that an export replaces nothing but an earlier one.
_RANKING = r"[\d,]+ dialogues, [\d,]+ turns: [^\n]* intervals\. Ranked by "
_PAGE = FileKind(
    "a leaderboard's page",
    r'<!doctype html>.*(?:<meta name="generator" content="dialogue-harness leaderboard">'
    r'|<p class="eyebrow">Dialogue leaderboard</p>)',
)
FILE_KINDS = {
    ".html": _PAGE,
    ".htm": _PAGE,
    ".csv": FileKind(
        "a leaderboard in CSV", r'"table","task","source","model","data","dialogues","turns",'
    ),
    ".md": FileKind("a leaderboard in Markdown", rf"# [^\n]*\s+## [^\n]*\s+{_RANKING}"),
    ".tex": FileKind(
        "a leaderboard in LaTeX",
        rf"% Needs \\usepackage\{{booktabs\}}\s+\\begin\{{table\*\}}\s[^\n]*\s+[^\n]*\s*"
        rf"\\caption\{{[^\n]*{_RANKING}",
    ),
    ".json": FileKind(
        "a leaderboard in JSON",
        r'\{\s*"format": \d+,\s*"title": [^\n]*\s+"created": [^\n]*\s+"version": [^\n]*\s+"tables"',
    ),
}
