"""The board as an HTML page, with the least consistent dialogues up to a budget of bytes."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from harness.comparison.series import Quantity
from harness.dialogue import Dialogue, RoundKey
from harness.metric.tally import Floats
from harness.report.page import render_page, to_script
from harness.stats.formatting import format_value
from harness.util.text import clip

from .entries import Entry, Groups
from .model import Board, Ranking
from .privacy import dialogues_to_show
from .tables import MAX_ROUNDS
from .titles import title

TRANSCRIPT_BYTES = 9_000_000
"""The budget for all tables together."""
MAX_CHARACTERS = 1_000

_TEMPLATE = Path(__file__).parent / "assets" / "board.html"
_SCRIPTS = ("components", "ranking", "plot", "pairwise", "transcripts", "main")
_SCORES_SHOWN = 3

ShownReply = tuple[str | None, list[str | None], list[str], str | None]
"""A reply's text and scores, the persona sentences it contradicts, and a simulated user's turn."""


def to_html(
    board: Board, groups: Groups, asked: int | None, reported: bool, version: str = ""
) -> str:
    """Render the page. `groups` has each table's runs, and `asked` is `--transcripts`.

    `reported` shows the papers' figures from the start. A page that is served has its ETag as its
    `version`, and asks its server for a newer one.
    """
    quoted = []
    for table, entries in zip(board.tables, groups, strict=True):
        named = {entry.name: entry for entry in entries}
        ordered = [named[row.name] for row in table.rows]
        most = dialogues_to_show([entry.run for entry in entries], asked)
        budget = TRANSCRIPT_BYTES // len(groups)
        quoted.append(to_script(_transcripts(table, ordered, most, budget) if most else None))
    return render_page(
        _TEMPLATE,
        [*_SCRIPTS, "live"] if version else _SCRIPTS,
        connect=bool(version),
        version=version,
        board=board,
        runs=sum(map(len, groups)),
        reported=reported,
        data=to_script(board),
        transcripts=quoted,
    )


def _transcripts(
    table: Ranking, entries: Sequence[Entry], most: int, budget: int
) -> dict[str, Any]:
    """Return a table's dialogues for the page. `entries`, and each list by run, follow its rows."""
    # One reply's DIST says nothing, and a metric that few runs have would skew the order.
    usable = [c.name for c in table.columns if not c.name.startswith("dist")] or [table.ranked_by]
    runs_with = {name: sum(name in entry.shares for entry in entries) for name in usable}
    by = max(usable, key=lambda n: (Quantity.named(n).metric.about_character, runs_with[n]))
    shown = [Quantity.named(name) for name in dict.fromkeys([by, *usable])][:_SCORES_SHOWN]
    scores = np.stack([_dialogue_scores(entry, shown[0]) for entry in entries])
    models = scores[[not entry.references for entry in entries]]
    counts = np.isfinite(models).sum(axis=0)
    means = np.where(counts, np.nansum(models, axis=0) / np.maximum(counts, 1), np.inf)
    chosen = np.argsort(means, kind="stable")[:most].tolist()

    replies = [_replies(entry, chosen, shown) for entry in entries]
    kept = []
    for number in chosen:
        dialogue = entries[0].run.dialogues[number]
        kept.append(_dialogue(dialogue, replies) | {"scores": _nullable(scores[:, number])})
        budget -= len(to_script(kept[-1]).encode())
        if budget < 0:
            kept.pop()
            break
    worst = "least consistent" if Quantity.named(by).metric.about_character else "lowest scoring"
    history = "its own" if entries[0].run.manifest.run.simulator else "the reference"
    note = (
        f"{len(kept):,} of {table.dialogues:,} dialogues, the {worst} first ({title(by)}). Every "
        f"model answers {history} history. The page keeps at most {most:,} dialogues, fewer if "
        f"they would make it large, with {MAX_ROUNDS} rounds of each and {MAX_CHARACTERS:,} "
        "characters of a turn."
    )
    if any(column.name == "c_score" for column in table.columns):
        note += " Contradictions are the NLI model's calls, and can be wrong."
    return {"note": note, "metrics": [title(q.base, q.metric) for q in shown], "dialogues": kept}


def _dialogue_scores(entry: Entry, quantity: Quantity) -> Floats:
    """Return each dialogue's score, signed so that lower is worse, or NaN where it has none."""
    scores = np.full(entry.run.results.dialogues, np.nan)
    if quantity.base in entry.shares:
        present, shares = entry.run.tally(quantity.base).shares(entry.run.layout.dialogues)
        values = quantity.metric.reduce(shares.parts)
        values = np.log(values) if quantity.metric.scale == "log" else values
        scores[present] = values if quantity.metric.higher_is_better else -values
    return scores


def _replies(
    entry: Entry, chosen: list[int], shown: Sequence[Quantity]
) -> dict[RoundKey, ShownReply]:
    layout = entry.run.layout
    wanted = np.isin(layout.dialogues, chosen) & (layout.rounds <= MAX_ROUNDS)
    positions = np.flatnonzero(wanted).tolist()

    def scores(quantity: Quantity) -> list[str | None]:
        if quantity.base not in entry.shares:
            return [None] * len(positions)
        values = _nullable(quantity.by_turn(entry.run)[wanted])
        return [None if v is None else format_value(v, quantity.metric) for v in values]

    columns = map(scores, shown)
    # A folder keeps the verdicts of earlier scorers too, which the table does not rest on.
    keys = [result.details.get("scorer_key") for result in entry.results.values()]
    replies = {}
    for sample, *values in zip(entry.run.samples_at(set(positions)), *columns, strict=True):
        lists = (v.get("contradicted") for k, v in (sample.verdicts or {}).items() if k in keys)
        contradicted = [_clip(str(s)) for found in lists if isinstance(found, list) for s in found]
        text, user = (said and _clip(said) for said in (sample.response, sample.user))
        replies[sample.key] = text, values, contradicted, user
    return replies


def _dialogue(dialogue: Dialogue, replies: Sequence[dict[RoundKey, ShownReply]]) -> dict[str, Any]:
    def rounds() -> Iterator[dict[str, Any]]:
        start = 0
        for round_ in islice(dialogue.rounds(), MAX_ROUNDS):
            yield {
                "user": [_clip(turn.text) for turn in round_.history[start:] if turn.text],
                "reference": _clip(round_.reference) if round_.reference else None,
                "replies": [run[round_.key] for run in replies],
            }
            start = round_.position + 1

    instruction = clip(dialogue.instruction, 4 * MAX_CHARACTERS)
    return {"id": dialogue.id, "instruction": instruction, "rounds": list(rounds())}


def _clip(text: str) -> str:
    return clip(text, MAX_CHARACTERS)


def _nullable(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]
