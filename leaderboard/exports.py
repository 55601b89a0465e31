"""The board as CSV, Markdown, LaTeX and JSON. Names stay text in each."""

import csv
import io
from collections.abc import Callable, Iterator

from harness.report import latex
from harness.report.table import Table, markdown_text
from harness.stats.formatting import MISSING, format_p
from harness.util.atomic import FileKind
from harness.util.text import one_line, spreadsheet_text

from .model import Board, Cell, Column, Ranking, Row, figure_text
from .titles import title


def to_json(board: Board) -> str:
    return board.model_dump_json(indent=2, ensure_ascii=True) + "\n"


def to_csv(board: Board) -> str:
    """Write a line for each row, with values as in `results.json`. Compare within one `table`."""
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
    details = [_details(table, row) for table in board.tables for row in table.rows]
    fields = list(dict.fromkeys(field for line in [*lines, *details] for field in line))
    for line, more in zip(lines, details, strict=False):
        line |= more
    text = io.StringIO()
    # Quoting all text keeps a name in one cell where the list separator is a semicolon, too.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_csv_text, fields))
    writer.writerows([_csv_text(line.get(field)) for field in fields] for line in lines)
    return text.getvalue()


def _details(table: Ranking, row: Row) -> dict[str, object]:
    """A row's last CSV columns, without those that are empty."""
    found: dict[str, object] = {"title": table.title, "team": row.team, "seeds": row.seeds}
    for column in table.columns:
        if cell := row.cells.get(column.name):
            own: dict[str, object] = {"spread": cell.spread, "qualifier": column.qualifier or None}
            if gap := cell.gap:
                own |= {"gap": gap.value, "gap_low": gap.low, "gap_high": gap.high}
                own |= {"p": gap.p, "p_corrected": gap.p_corrected}
            found |= {f"{column.name}_{name}": value for name, value in own.items()}
    return {name: value for name, value in found.items() if value is not None}


def _csv_text(value: object) -> object:
    """Keep a spreadsheet from reading text as a formula."""
    return spreadsheet_text(one_line(value)) if isinstance(value, str) else value


def to_markdown(board: Board) -> str:
    def section(level: str, table: Table) -> list[str]:
        heading = f"{level} {markdown_text(table.title)}"
        return [heading, markdown_text(table.note), table.to_markdown()]

    blocks = [f"# {markdown_text(board.title)}"]
    for ranking in board.tables:
        blocks += section("##", _main_table(ranking, figure_text, "With 95% intervals."))
        blocks.append("\n".join(f"- {markdown_text(_defined(c))}" for c in ranking.columns))
        blocks += [block for panel in _panels(ranking) for block in section("###", panel)]
    blocks += [block for _, table in _closing(board) for block in section("##", table)]
    return "\n\n".join(blocks) + "\n"


def to_latex(board: Board) -> str:
    """Write floats for a paper. A ranking has bare values, and a second table has its intervals."""
    floats = [latex.PREAMBLE]
    for ranking in board.tables:
        best = _best(ranking)
        bold = "Bold marks a column's first ranks, if some model is behind. " if best else ""
        about = f"{bold}The next table has the 95% intervals."
        values = _main_table(ranking, lambda cell: cell.text, about, notes=False)
        floats.append(latex.to_latex(values, ranking.key, best))
        floats.append(latex.to_latex(_intervals(ranking), f"{ranking.key}-intervals"))
        for number, panel in enumerate(_panels(ranking), start=1):
            floats.append(latex.to_latex(panel, f"{ranking.key}-panel{number}"))
    return "\n".join([*floats, *(latex.to_latex(table, name) for name, table in _closing(board))])


def _main_table(
    ranking: Ranking, write: Callable[[Cell], str], about: str, notes: bool = True
) -> Table:
    rows = []
    for row in ranking.rows:
        leading = row.cells.get(ranking.ranked_by)
        place = str(leading.rank) if leading and leading.rank else MISSING
        rows.append([_name(row), place, *_cells(ranking, row, write)])
    note = (
        f"{ranking.dialogues:,} dialogues, {ranking.turns:,} turns: {ranking.data}. {about} "
        f"Ranked by {title(ranking.ranked_by)}; a rank is shared where no paired difference is "
        "significant after correction for the number of pairs."
    )
    if notes:
        note = " ".join([note, *ranking.notes])
    elif seeds := sorted({row.seeds for row in ranking.rows} - {1}):
        note += f" With ±: the mean and standard deviation of {' or '.join(map(str, seeds))} seeds."
    columns = ["Model", "Rank", *(column.heading for column in ranking.columns)]
    return Table(title=ranking.title, note=note, columns=columns, rows=rows)


def _intervals(ranking: Ranking) -> Table:
    caveats = [f"{c.title}: {' '.join(c.notes)}" for c in ranking.columns if c.notes]
    return Table(
        title=f"{ranking.title}: 95% intervals",
        note=" ".join([*ranking.notes, *caveats]),
        columns=["Model", *(column.heading for column in ranking.columns)],
        rows=[[_name(row), *_cells(ranking, row, lambda c: c.interval)] for row in ranking.rows],
    )


def _cells(ranking: Ranking, row: Row, write: Callable[[Cell], str]) -> list[str]:
    return [write(row.cells[c.name]) if c.name in row.cells else MISSING for c in ranking.columns]


def _name(row: Row) -> str:
    return f"{row.name} ({row.team})" if row.team and row.team not in row.name else row.name


def _best(ranking: Ranking) -> set[tuple[int, int]]:
    """The main table's cells to set in bold, after its columns of names and ranks."""
    return {
        (place, 2 + number)
        for place, row in enumerate(ranking.rows)
        for number, column in enumerate(ranking.columns)
        if column.name in row.cells and row.cells[column.name].best
    }


def _defined(column: Column) -> str:
    return " ".join([f"{column.heading}: {column.summary}.", *column.notes, *column.notes_on_rows])


def _panels(ranking: Ranking) -> Iterator[Table]:
    cells = {_name(row): row.cells.get(ranking.ranked_by) for row in ranking.rows}
    if gaps := {name: cell.gap for name, cell in cells.items() if cell and cell.gap}:
        yield Table(
            title=f"Difference from the leader in {title(ranking.ranked_by)}",
            note=f"Each model less {next(iter(gaps.values())).leader}, on the turns that both "
            "scored. Ranks follow the p that is corrected for the number of pairs.",
            columns=["Model", "Difference", "95% interval", "p", "Corrected p"],
            rows=[
                [name, gap.text, gap.interval, format_p(gap.p), format_p(gap.p_corrected)]
                for name, gap in gaps.items()
            ],
        )
    yield from ranking.panels
    yield from (result.panel for result in ranking.contests)


def _closing(board: Board) -> Iterator[tuple[str, Table]]:
    """Yield the tables that belong to no one ranking, each with a name for its label."""
    if board.overview:
        yield "models-by-tasks", board.overview
    for paper in {paper.source: paper for paper in board.reported}.values():
        yield f"reported-{paper.task}-{paper.source.split()[-1]}", paper.panel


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
        rf"% Needs \\usepackage\{{booktabs\}}[^\n]*\s+\\begin\{{table\*\}}[^\n]*\s+[^\n]*\s*"
        rf"\\caption\{{[^\n]*{_RANKING}",
    ),
    ".json": FileKind(
        "a leaderboard in JSON",
        r'\{\s*"format": \d+,\s*"title": [^\n]*\s+"created": [^\n]*\s+"version": [^\n]*\s+"tables"',
    ),
}
